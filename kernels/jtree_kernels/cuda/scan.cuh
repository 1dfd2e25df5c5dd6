// The best cut of a sorted run: a small node's entries, a bin's, or a feature's levels.
#include "rule.cuh"

// Where a block's best cut is, known to all its threads.
struct Winner {
  i64 grade, position;

  INLINE bool is(const Best& best) const {
    return grade != NO_CUT && best.grade == grade && best.position == position;
  }
};

INLINE Winner team_winner(const Best& best) {
  i64 grade = team_max(best.grade);
  return Winner{grade, team_min(best.grade == grade ? best.position : HIGHEST)};
}

INLINE i64 scan_words(const Problem& p) { return p.width * (blockDim.x + 1); }

// Offers the cut after each of the first `n_cuts` items for which `may_cut(i)` holds. Each thread
// sums a stretch of them; running totals over the threads then give each its start, from which it
// goes through its stretch again.
//
// `before(slot)` is what lies left of the run, `add_item(i, add)` works like `add_entry`, and
// `sums` has `scan_words`. A thread's admissible cuts are added to `n_admissible`.
template <class Before, class AddItem, class MayCut>
INLINE Best scan_run(const Problem& p, const Judge& judge, i64* sums, int n_cuts, Before before,
                     AddItem add_item, MayCut may_cut, i64& n_admissible) {
  i64 stride = blockDim.x + 1, stretch = (n_cuts + (i64)blockDim.x - 1) / blockDim.x;
  int start = (int)lesser(threadIdx.x * stretch, (i64)n_cuts), end = (int)lesser(start + stretch, (i64)n_cuts);
  i64* own = sums + threadIdx.x;
  __syncthreads();  // an earlier scan is over
  for (i64 slot = threadIdx.x; slot < p.width; slot += blockDim.x) sums[slot * stride] = before(slot);
  for (i64 slot = 0; slot < p.width; ++slot) own[slot * stride + 1] = 0;
  for (int i = start; i < end; ++i) add_item(i, [&](i64 slot, i64 amount) { own[slot * stride + 1] += amount; });
  accumulate_columns(sums, p.width, stride, blockDim.x);
  Best best;
  for (int i = start; i < end; ++i) {
    add_item(i, [&](i64 slot, i64 amount) { own[slot * stride] += amount; });
    if (!may_cut(i)) continue;
    n_admissible += judge.is_large_enough(own[ROWS * stride], own[WEIGHT * stride]);
    offer(p, judge, [&](i64 slot) { return own[slot * stride]; }, i, best);
  }
  return best;
}

// A node's entries in the order of one feature, the missing last. An id counts from the node's start.
struct Run {
  i64* keys;
  int* ids;
  int n_known;
};

// Sorts a small node into `run_words(capacity)` of `space`, and sums its `missing` entries.
INLINE Run sort_node(const Problem& p, const Open& node, const Entries& entries, const Units& units,
                     int feature, i64* space, i64 capacity, i64* missing) {
  int n = (int)(node.end - node.start);
  const int* rows = entries.rows + half_of(entries, node.depth) + node.start;
  Column column = p.columns[feature];
  Run run = {space, (int*)(space + capacity), 0};
  __syncthreads();  // the previous run has been read
  for (int i = threadIdx.x; i < n; i += blockDim.x) run.keys[i] = key_at(column, rows[i]), run.ids[i] = i;
  for (i64 slot = threadIdx.x; slot < p.width; slot += blockDim.x) missing[slot] = 0;
  team_sort(run.keys, run.ids, n);
  run.n_known = count_below([&](int i) { return run.keys[i]; }, n, MISSING_KEY);
  if (run.n_known == n) return run;
  for (int i = run.n_known + threadIdx.x; i < n; i += blockDim.x)
    add_entry(p, units, node.start + run.ids[i], [&](i64 slot, i64 amount) { atomic_add(missing + slot, amount); });
  __syncthreads();
  return run;
}
