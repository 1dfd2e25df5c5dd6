// The best subset of a categorical feature's levels, from the sums of those present in a node. It tries
// what the CPU's search/categories.py tries, in the same order. A whole team makes each call.
#include "rule/draws.cuh"
#include "search/scan.cuh"

// In `scan_words`, and for each of up to `capacity` levels its sums and three words.
template <class Team> INLINE Levels lay_out_levels(const Problem& p, i64* space, i64 capacity) {
  i64 *sums = space + scan_words<Team>(p), *keys = sums + capacity * p.width;
  int* order = (int*)(keys + capacity);
  return Levels{space, sums, keys, order, order + capacity, order + 2 * capacity, (int)p.width, 0};
}

// From a Run or its like, of the node whose entries begin at `start`.
template <class Team, class AnyRun>
INLINE void read_run(const Problem& p, const Units& units, i64 start, const AnyRun& run, Levels& levels) {
  int n_sums = (int)(lesser((i64)run.n_known, p.max_levels) * p.width);
  ROLLED for (int i = Team::rank(); i < n_sums; i += Team::size()) levels.sums[i] = 0;
  Team::sync();
  levels.n = team_enumerate<Team>(run.n_known, [&](int i) { return run.is_new_value(i); }, [&](int i, int through) {
    if (run.is_new_value(i)) levels.numbers[through - 1] = level_of(run.key(i));
    add_entry(p, units, start + run.id(i), [&](i64 k, i64 amount) { add_in_halves(levels.of(through - 1) + k, amount); });
  });
}

// Leaves its result in the `cut` and the levels' `sides`.
template <class Team> struct SubsetSearch {
  const Problem& p;
  const Levels& levels;
  Cut& cut;

  template <class Visit> INLINE void each_level(Visit visit) const {
    ROLLED for (int level = Team::rank(); level < levels.n; level += Team::size()) visit(level);
  }

  INLINE void order_by_keys() const {
    each_level([&](int level) { levels.order[level] = level; });
    team_sort<Team>(levels.keys, levels.order, levels.n);
  }

  // Of `n_steps` subsets. `step(i, add)` makes one the next, with `add(level, sign)`.
  template <class Step> INLINE Winner scan(const Judge& judge, int first_step, int n_steps, Step step) const {
    int n_admissible = 0;
    auto add_item = [&](int i, auto add) {
      step(i, [&](int level, int sign) {
        ROLLED for (int k = 0; k < p.width; ++k) add(k, sign * levels.of(level)[k]);
      });
    };
    return scan_run<Team>(p, judge, levels.scan_sums, n_steps, [](i64) { return 0ll; }, add_item,
                          [&](int i) { return i >= first_step; }, n_admissible);
  }

  // Offers the order's prefixes of `shortest` to `longest` levels. Returns the higher of their best
  // grade and `to_beat`.
  INLINE i64 try_prefixes(Judge judge, int shortest, int longest, i64 to_beat) const {
    judge.least_grade = greater(judge.least_grade, to_beat + 1);
    Winner winner = scan(judge, shortest - 1, longest, [&](int i, auto add) { add(levels.order[i], 1); });
    if (winner.grade > to_beat) {
      if (winner.is_own()) record_best(judge, winner.own, cut);
      each_level([&](int i) { levels.sides[levels.order[i]] = i > winner.position; });
    }
    Team::sync();
    return greater(winner.grade, to_beat);
  }

  // Returns whether that settles it. If a leaf minimum rules out the best prefix of the last order,
  // the best subset need not be one.
  INLINE bool try_orders(Judge& judge, bool one_order) const {
    bool has_limits = p.rule.min_rows_leaf > 1 || judge.min_weight > 1;
    bool minds_limits = has_limits && 2 < levels.n && levels.n <= MAX_EXHAUSTIVE && p.rule.missing != SURROGATES;
    if (minds_limits) judge.least_grade = 0;  // it compares grades that may not matter otherwise
    i64 k = WEIGHT, grade = NO_CUT;
    ROLLED for (int attempt = 0; attempt < MAX_ORDERS; ++attempt) {
      k = Criterion::next_order(p, judge, one_order, k);
      if (k == 0) break;
      each_level([&](int level) { levels.keys[level] = key_of((double)levels.of(level)[k] / (double)levels.of(level)[WEIGHT]); });
      order_by_keys();
      grade = try_prefixes(judge, 1, levels.n, grade);
    }
    if (!minds_limits) return true;
    Judge lenient = judge;
    lenient.min_rows = lenient.shared_rows = lenient.trend = 0, lenient.min_weight = 1;
    if (try_prefixes(lenient, 1, levels.n, grade) == grade) return true;
    if (Team::rank() == 0) cut.grade = NO_CUT;
    return false;
  }

  // Every subset, in Gray-code order; the last step parts the known rows from the missing.
  INLINE void try_subsets(const Judge& judge) const {
    int last = 1 << (levels.n - 1);
    auto subset_at = [&](int step) { return step == last ? (1 << levels.n) - 1 : step ^ (step >> 1); };
    Winner winner = scan(judge, 0, last - (judge.n_sides == 1), [&](int i, auto add) {
      for (int subset = subset_at(i + 1), changed = subset ^ subset_at(i); changed; changed &= changed - 1)
        add(__ffs(changed) - 1, subset & changed & -changed ? 1 : -1);
    });
    if (winner.is_own()) record_best(judge, winner.own, cut);
    each_level([&](int level) { levels.sides[level] = 1 - (subset_at(winner.position + 1) >> level & 1); });
  }

  // Ordered by their sides, the levels have the drawn subset as a prefix.
  INLINE void try_at_random(const Judge& judge, int feature) const {
    i64 seed = (i64)draw(judge.node.seed, LEVELS, feature);
    int n_right = 0;
    each_level([&](int level) { n_right += (int)(levels.keys[level] = draw(seed, LEVELS, level) & 1); });
    n_right = (int)team_sum<Team>(n_right);
    if (n_right == levels.n || (n_right == 0 && levels.n > 1)) {
      int flipped = (u32)seed % levels.n;
      if (flipped % Team::size() == Team::rank()) levels.keys[flipped] ^= 1;
      n_right += n_right ? -1 : 1;
    }
    order_by_keys();
    try_prefixes(judge, levels.n - n_right, levels.n - n_right, NO_CUT);
  }

  INLINE void choose(Judge judge, int feature) const {
    bool one_order = p.rule.n_classes <= 2 && p.n_outputs == 1, is_exhaustive = levels.n <= MAX_EXHAUSTIVE && !one_order;
    if (p.rule.random_cuts) try_at_random(judge, feature);
    else if (is_exhaustive || !try_orders(judge, one_order)) try_subsets(judge);
  }
};

INLINE Listed listed_level(const Levels& levels, int level) { return Listed{(u16)levels.numbers[level], (u16)levels.sides[level]}; }
