// Compiling a loop over cells for the usual layouts of the sums, beside the general one.
#include "criterion.cuh"

// Calls `work(p)`. With one output of two classes or of values, the compiler knows the layout of
// that `p`, and drops the loops and branches that it governs.
template <class Work> INLINE void with_known_layout(const Problem& p, Work work) {
  if (p.width != HEAD + 2 || p.n_outputs > 1 || p.shares) return work(p);
  Problem known = p;
  known.width = HEAD + 2, known.n_outputs = 1, known.shares = false;
  known.n_classes = Criterion::HAS_CLASSES ? 2 : 0;
  if (p.weighted) known.weighted = true, work(known);
  else known.weighted = false, work(known);
}
