// The best cut of a sorted run: a small node's entries, a bin's, or a feature's levels.
#include "rows/entries.cuh"
#include "runtime/sorting.cuh"
#include "search/screen.cuh"
#include "storage/cells.cuh"

// Calls `add(k, amount)` for what entry `i` adds to the sums, as far as gains need it.
template <class Add> INLINE void add_entry(const Problem& p, const Units& units, i64 i, Add add) {
  i64 weight = weight_of(p, units, i);
  add(ROWS, Criterion::rows_of(p, units, i));
  add(WEIGHT, weight);
  Criterion::add_targets(p, units, i, weight, add);
}

// One thread's way through the cuts after a run's items from `start` up to `end`, as far as `may_cut(i)`
// holds. `add_item(i, add)` works like `add_entry`, and the `sums` start as those before `start`.
template <class AddItem, class MayCut> struct Scanner {
  i64* sums;
  int stride, start, end;
  AddItem add_item;
  MayCut may_cut;

  INLINE Scanner(i64* sums, int stride, int start, int end, AddItem add_item, MayCut may_cut)
      : sums(sums), stride(stride), start(start), end(end), add_item(add_item), may_cut(may_cut) {}

  INLINE auto left() const {
    return [sums = sums, stride = stride](i64 k) { return sums[(int)k * stride]; };
  }

  INLINE void add(int i, int sign = 1) const {
    add_item(i, [&](i64 k, i64 amount) { sums[(int)k * stride] += sign * amount; });
  }

  // Returns the highest reach, and counts the admissible cuts.
  INLINE float screen_all(const Problem& p, const Judge& judge, int& n_admissible) const {
    float top = NO_REACH;
    for (int i = start; i < end; ++i) {
      add(i);
      if (!may_cut(i)) continue;
      n_admissible += judge.is_large_enough(left()(ROWS), left()(WEIGHT));
      top = fmaxf(top, screen(p, judge, left()));
    }
    return top;
  }

  // A warp pays for float64 whether one lane needs it or all. So each lane first finds its next cut
  // that reaches the bar, and then they judge those together.
  INLINE Best offer_from(const Problem& p, const Judge& judge, float bar) const {
    Best best;
    for (int i = start;; ++i) {
      for (; i < end; ++i)
        if (add(i), may_cut(i) && screen(p, judge, left()) >= bar) break;
      if (i >= end) return best;
      offer(p, judge, left(), i, best);
    }
  }

  // Among the scanners of a team.
  template <class Team> INLINE Winner winner(const Problem& p, const Judge& judge, int& n_admissible) const {
    return team_sift<Team>(judge, screen_all(p, judge, n_admissible), [&](float bar) {
      ROLLED for (int i = start; i < end; ++i) add(i, -1);
      return offer_from(p, judge, bar);
    });
  }
};

template <class Team = Block> INLINE i64 scan_words(const Problem& p) { return p.width * (Team::size() + 1); }

// The best cut after one of the first `n_cuts` items. Each thread sums a stretch of them; running totals
// over the threads then give each the start for its Scanner.
//
// `before(k)` is what lies left of the run, and `sums` has `scan_words`.
template <class Team = Block, class Before, class AddItem, class MayCut>
INLINE Winner scan_run(const Problem& p, const Judge& judge, i64* sums, int n_cuts, Before before,
                       AddItem add_item, MayCut may_cut, int& n_admissible) {
  int stride = Team::size() + 1, stretch = (n_cuts + Team::size() - 1) / Team::size();
  int start = lesser(Team::rank() * stretch, n_cuts), end = lesser(start + stretch, n_cuts);
  Scanner scanner(sums + Team::rank() + 1, stride, start, end, add_item, may_cut);
  Team::sync();  // an earlier scan is over
  ROLLED for (int k = Team::rank(); k < p.width; k += Team::size()) sums[k * stride] = before(k);
  ROLLED for (int k = 0; k < p.width; ++k) scanner.sums[k * stride] = 0;
  ROLLED for (int i = start; i < end; ++i) scanner.add(i);
  accumulate_columns<Team>(sums, p.width, stride, Team::size());
  --scanner.sums;
  return scanner.template winner<Team>(p, judge, n_admissible);
}

// A node's entries in the order of one feature, the missing last. An id counts from the node's start.
struct Run {
  i64* keys;
  int* ids;
  int n, n_known;

  INLINE int id(int i) const { return ids[i]; }
  INLINE i64 key(int i) const { return keys[i]; }
  INLINE bool is_new_value(int i) const { return i == 0 || keys[i - 1] != keys[i]; }
};

// For a Run or its like, of the node whose entries begin at `start`. `missing` starts as zeros.
template <class Team, class AnyRun>
INLINE void add_up_missing(const Problem& p, const Units& units, i64 start, const AnyRun& run, i64* missing) {
  if (run.n_known == run.n) return;
  for (int i = run.n_known + Team::rank(); i < run.n; i += Team::size())
    add_entry(p, units, start + run.id(i), [&](i64 k, i64 amount) { add_in_halves(missing + k, amount); });
  Team::sync();
}

// Sorts a small node into `run_words(capacity)` of `space`, and sums its `missing` entries.
INLINE Run sort_node(const Problem& p, const Open& node, const Entries& entries, const Units& units,
                     int feature, i64* space, i64 capacity, i64* missing) {
  int n = (int)node.n_entries;
  const int* rows = rows_in_half(entries, node) + node.start;
  Column column = p.columns[feature];
  Run run = {space, (int*)(space + capacity), n, 0};
  __syncthreads();  // the previous run has been read
  for (int i = threadIdx.x; i < n; i += blockDim.x) run.keys[i] = key_at(column, rows[i]), run.ids[i] = i;
  for (i64 k = threadIdx.x; k < p.width; k += blockDim.x) missing[k] = 0;
  team_sort(run.keys, run.ids, n);
  run.n_known = count_below([&](int i) { return run.keys[i]; }, n, MISSING_KEY);
  add_up_missing<Block>(p, units, node.start, run, missing);
  return run;
}
