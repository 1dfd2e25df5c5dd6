// The best split of a categorical feature, from the sums of the levels present in a node. It tries
// what the CPU's search/categories.py tries, in the same order.
#include "rows/histogram.cuh"
#include "rule/draws.cuh"
#include "search/scan.cuh"

INLINE int read_histogram(const Problem& p, const Histogram& histogram, const Levels& levels) {
  auto is_present = [&](int level) { return histogram.within(p.width, level) > 0; };
  return team_enumerate(histogram.n_bins, is_present, [&](int level, int through) {
    if (!is_present(level)) return;
    levels.numbers[through - 1] = level;
    for (i64 k = 0; k < p.width; ++k) levels.of(through - 1)[k] = histogram.within(k, level);
  });
}

INLINE int read_run(const Problem& p, const Units& units, i64 start, const Run& run, const Levels& levels) {
  i64 n_sums = lesser((i64)run.n_known, p.max_levels) * p.width;
  for (i64 i = threadIdx.x; i < n_sums; i += blockDim.x) levels.sums[i] = 0;
  __syncthreads();
  auto is_first = [&](int i) { return i == 0 || run.keys[i - 1] != run.keys[i]; };
  return team_enumerate(run.n_known, is_first, [&](int i, int through) {
    if (is_first(i)) levels.numbers[through - 1] = level_of(run.keys[i]);
    add_entry(p, units, start + run.ids[i], [&](i64 k, i64 amount) { atomic_add(levels.of(through - 1) + k, amount); });
  });
}

// The terms are computed side by side, and added in order by one thread.
INLINE void branch_per_level(const Problem& p, const Judge& judge, const Levels& levels, Cut& cut) {
  double min_weight = p.rule.min_weight_leaf;
  if (p.rule.selection == BY_C45) min_weight -= J48_TOLERANCE / p.rule.common_weight;
  i64 least = least_weight(judge.node, min_weight), known = judge.whole(WEIGHT), n_heavy = 0;
  for (int level = threadIdx.x; level < levels.n; level += blockDim.x) {
    i64 *sums = levels.of(level), weight = sums[WEIGHT];
    levels.keys[level] = __double_as_longlong(Criterion::cost_of(p, [&](i64 k) { return sums[k]; }));
    sums[ROWS] = __double_as_longlong(information((double)weight, (double)(known - weight)));
    n_heavy += weight >= least;
  }
  __syncthreads();
  if (team_sum(n_heavy) < 2 || threadIdx.x) return;
  double remaining = 0.0, info = 0.0;
  for (int level = 0; level < levels.n; ++level) {
    remaining += __longlong_as_double(levels.keys[level]);
    info += __longlong_as_double(levels.of(level)[ROWS]);
  }
  cut.gain = greater(judge.cost - remaining, 0.0);
  cut.grade = judge.grade_of(cut.gain), cut.missing_child = NO_CHILD;
  cut.known_cost = judge.cost, cut.known_weight = (double)known, cut.split_info = info;
}

INLINE void order_by_keys(const Levels& levels) {
  for (int level = threadIdx.x; level < levels.n; level += blockDim.x) levels.order[level] = level;
  team_sort(levels.keys, levels.order, levels.n);
}

// Offers the order's prefixes of `shortest` to `longest` levels. Returns the higher of their best
// grade and `to_beat`.
INLINE i64 try_prefixes(const Problem& p, const Judge& judge, const Levels& levels, int shortest,
                        int longest, i64 to_beat, Cut& cut) {
  i64 n_admissible = 0;
  Best best = scan_run(
      p, judge, levels.scan_sums, longest, [](i64) { return 0ll; },
      [&](int i, auto add) {
        for (i64 k = 0; k < p.width; ++k) add(k, levels.of(levels.order[i])[k]);
      },
      [&](int i) { return i + 1 >= shortest; }, n_admissible);
  Winner winner = team_winner(best);
  if (winner.grade > to_beat) {
    if (winner.is(best)) record_best(judge, best, cut);
    for (int i = threadIdx.x; i < levels.n; i += blockDim.x) levels.sides[levels.order[i]] = i > winner.position;
  }
  __syncthreads();
  return greater(winner.grade, to_beat);
}

INLINE i64 try_orders(const Problem& p, const Judge& judge, const Levels& levels, bool one_order, Cut& cut) {
  i64 k = WEIGHT, grade = NO_CUT;
  for (int attempt = 0; attempt < MAX_ORDERS; ++attempt) {
    k = Criterion::next_order(p, judge, one_order, k);
    if (k == 0) break;
    for (int level = threadIdx.x; level < levels.n; level += blockDim.x)
      levels.keys[level] = key_of((double)levels.of(level)[k] / (double)levels.of(level)[WEIGHT]);
    order_by_keys(levels);
    grade = try_prefixes(p, judge, levels, 1, levels.n, grade, cut);
  }
  return grade;
}

// Every subset, in Gray-code order; the last step parts the known rows from the missing.
INLINE void try_subsets(const Problem& p, const Judge& judge, const Levels& levels, Cut& cut) {
  int last = 1 << (levels.n - 1);
  auto subset_at = [&](int step) { return step == last ? (1 << levels.n) - 1 : step ^ (step >> 1); };
  i64 *left = levels.scan_sums + threadIdx.x, stride = blockDim.x;
  Best best;
  for (int step = 1 + threadIdx.x; step < last + (judge.n_sides == 2); step += blockDim.x) {
    int subset = subset_at(step);
    for (i64 k = 0; k < p.width; ++k) {
      i64 total = 0;
      for (int level = 0; level < levels.n; ++level) total += subset >> level & 1 ? levels.of(level)[k] : 0;
      left[k * stride] = total;
    }
    offer(p, judge, [&](i64 k) { return left[k * stride]; }, step, best);
  }
  Winner winner = team_winner(best);
  if (winner.is(best)) record_best(judge, best, cut);
  if (threadIdx.x < levels.n) levels.sides[threadIdx.x] = 1 - (subset_at((int)winner.position) >> threadIdx.x & 1);
}

// If a leaf minimum ruled out the best prefix of the last order, the best subset need not be one.
INLINE void mind_limits(const Problem& p, const Judge& judge, const Levels& levels, i64 grade, Cut& cut) {
  if (p.rule.min_rows_leaf <= 1 && judge.min_weight <= 1) return;
  Judge lenient = judge;
  lenient.min_rows = lenient.shared_rows = lenient.trend = 0, lenient.min_weight = 1;
  if (try_prefixes(p, lenient, levels, 1, levels.n, grade, cut) == grade) return;
  if (threadIdx.x == 0) cut.grade = NO_CUT;
  __syncthreads();
  try_subsets(p, judge, levels, cut);
}

// Ordered by their sides, the levels have the drawn subset as a prefix.
INLINE void try_at_random(const Problem& p, const Judge& judge, const Levels& levels, int feature, Cut& cut) {
  i64 seed = (i64)draw(judge.node.seed, LEVELS, feature), n_right = 0;
  for (int level = threadIdx.x; level < levels.n; level += blockDim.x)
    n_right += levels.keys[level] = draw(seed, LEVELS, level) & 1;
  n_right = team_sum(n_right);
  if (n_right == levels.n || (n_right == 0 && levels.n > 1)) {
    i64 flipped = (seed & 0xFFFFFFFFll) % levels.n;
    if (flipped % blockDim.x == threadIdx.x) levels.keys[flipped] ^= 1;
    n_right += n_right ? -1 : 1;
  }
  order_by_keys(levels);
  try_prefixes(p, judge, levels, levels.n - (int)n_right, levels.n - (int)n_right, NO_CUT, cut);
}

INLINE void split_levels(const Problem& p, const Judge& judge, const Levels& levels, int feature, Cut& cut) {
  bool one_order = p.rule.n_classes <= 2 && p.n_outputs == 1;
  if (Criterion::split_levels(judge, levels, cut)) return;
  if (p.rule.multiway) branch_per_level(p, judge, levels, cut);
  else if (p.rule.random_cuts) try_at_random(p, judge, levels, feature, cut);
  else if (levels.n <= MAX_EXHAUSTIVE && !one_order) try_subsets(p, judge, levels, cut);
  else {
    i64 grade = try_orders(p, judge, levels, one_order, cut);
    if (2 < levels.n && levels.n <= MAX_EXHAUSTIVE && p.rule.missing != SURROGATES) mind_limits(p, judge, levels, grade, cut);
  }
}

INLINE void list_levels(const Levels& levels, const Search& search, const Tree& tree, i64 index, i64 rank, Counts* counts) {
  auto is_listed = [&](int level) { return levels.sides[level] != UNLISTED; };
  __syncthreads();
  int n_listed = team_enumerate(levels.n, is_listed, [](int, int) {});
  i64 start = team_broadcast(threadIdx.x ? 0 : atomic_add(&counts->n_listed, n_listed));
  team_enumerate(levels.n, is_listed, [&](int level, int through) {
    if (is_listed(level)) tree.levels[start + through - 1] = Listed{(u16)levels.numbers[level], (u16)levels.sides[level]};
  });
  if (threadIdx.x) return;
  Node& record = tree.nodes[index];
  if (search.destination == TO_NODES) {
    record.levels_start = (int)start, record.n_listed = n_listed;
  } else {
    Surrogate& surrogate = tree.surrogates[record.surrogates_start + rank];
    surrogate.levels_start = (int)start, surrogate.n_listed = (u16)n_listed;
  }
}

// Searches every categorical pair or, given `listed`, searches the picked ones again to list their
// levels. The sums come from the histograms if there are any, or else from the nodes' sorted entries.
KERNEL search_levels(Problem p, Nodes nodes, Entries entries, Units units, Search search,
                     Histograms histograms, Tree tree, Counts* listed, Capacity capacity, Scratch scratch) {
  i64 *missing = scratch_of(scratch), *space = missing + p.width;
  Levels levels;
  levels.width = p.width;
  levels.scan_sums = space + run_words(capacity.n_entries);
  levels.sums = levels.scan_sums + scan_words(p);
  levels.keys = levels.sums + capacity.n_levels * p.width;
  levels.order = (int*)(levels.keys + capacity.n_levels);
  levels.numbers = levels.order + capacity.n_levels;
  levels.sides = levels.numbers + capacity.n_levels;
  i64 per_node = listed ? search.n_picks : search.n_slots;
  for (i64 job = blockIdx.x; job < nodes.n_nodes * per_node; job += gridDim.x) {
    i64 index = job / per_node, slot = listed ? search.picks[job] : job % per_node;
    if (slot == NONE_CHOSEN) continue;
    Cut& cut = search.cuts[index * search.n_slots + slot];
    int feature = cut.feature;
    if (feature < 0 || !p.columns[feature].n_levels) continue;
    const i64* missing_sums = missing;
    i64 missing_stride = 1;
    __syncthreads();  // the previous levels have been read
    if (histograms.cells) {
      Histogram histogram = histogram_of(p, histograms, index, slot, feature);
      missing_sums = histogram.missing(), missing_stride = histogram.stride();
      levels.n = read_histogram(p, histogram, levels);
    } else {
      const Open& node = nodes.open[index];
      Run run = sort_node(p, node, entries, units, feature, space, capacity.n_entries, missing);
      levels.n = read_run(p, units, node.start, run, levels);
    }
    __syncthreads();
    if (levels.n == 0) continue;
    split_levels(p, open_feature(p, nodes, index, feature, missing_sums, missing_stride), levels, feature, cut);
    if (listed) list_levels(levels, search, tree, index, job % per_node, listed);
  }
}
