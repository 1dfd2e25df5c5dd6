// The best cut of a sorted run: a small node's entries, a bin's, or a feature's levels.
#include "rows/entries.cuh"
#include "runtime/sorting.cuh"
#include "search/cuts.cuh"
#include "storage/cells.cuh"

// Calls `add(k, amount)` for what entry `i` adds to the sums, as far as gains need it.
template <class Add> INLINE void add_entry(const Problem& p, const Units& units, i64 i, Add add) {
  i64 weight = weight_of(p, units, i);
  add(ROWS, Criterion::rows_of(p, units, i));
  add(WEIGHT, weight);
  Criterion::add_targets(p, units, i, weight, add);
}

INLINE i64 scan_words(const Problem& p) { return p.width * (blockDim.x + 1); }

// Offers the cut after each of the first `n_cuts` items for which `may_cut(i)` holds. Each thread
// sums a stretch of them; running totals over the threads then give each its start, from which it
// goes through its stretch again.
//
// `before(k)` is what lies left of the run, `add_item(i, add)` works like `add_entry`, and
// `sums` has `scan_words`. A thread's admissible cuts are added to `n_admissible`.
template <class Before, class AddItem, class MayCut>
INLINE Best scan_run(const Problem& p, const Judge& judge, i64* sums, int n_cuts, Before before,
                     AddItem add_item, MayCut may_cut, i64& n_admissible) {
  i64 stride = blockDim.x + 1, stretch = (n_cuts + (i64)blockDim.x - 1) / blockDim.x;
  int start = (int)lesser(threadIdx.x * stretch, (i64)n_cuts), end = (int)lesser(start + stretch, (i64)n_cuts);
  i64* own = sums + threadIdx.x;
  __syncthreads();  // an earlier scan is over
  for (i64 k = threadIdx.x; k < p.width; k += blockDim.x) sums[k * stride] = before(k);
  for (i64 k = 0; k < p.width; ++k) own[k * stride + 1] = 0;
  for (int i = start; i < end; ++i) add_item(i, [&](i64 k, i64 amount) { own[k * stride + 1] += amount; });
  accumulate_columns(sums, p.width, stride, blockDim.x);
  Best best;
  for (int i = start; i < end; ++i) {
    add_item(i, [&](i64 k, i64 amount) { own[k * stride] += amount; });
    if (!may_cut(i)) continue;
    n_admissible += judge.is_large_enough(own[ROWS * stride], own[WEIGHT * stride]);
    offer(p, judge, [&](i64 k) { return own[k * stride]; }, i, best);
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
  int n = (int)node.n_entries;
  const int* rows = rows_in_half(entries, node) + node.start;
  Column column = p.columns[feature];
  Run run = {space, (int*)(space + capacity), 0};
  __syncthreads();  // the previous run has been read
  for (int i = threadIdx.x; i < n; i += blockDim.x) run.keys[i] = key_at(column, rows[i]), run.ids[i] = i;
  for (i64 k = threadIdx.x; k < p.width; k += blockDim.x) missing[k] = 0;
  team_sort(run.keys, run.ids, n);
  run.n_known = count_below([&](int i) { return run.keys[i]; }, n, MISSING_KEY);
  if (run.n_known == n) return run;
  for (int i = run.n_known + threadIdx.x; i < n; i += blockDim.x)
    add_entry(p, units, node.start + run.ids[i], [&](i64 k, i64 amount) { atomic_add(missing + k, amount); });
  __syncthreads();
  return run;
}
