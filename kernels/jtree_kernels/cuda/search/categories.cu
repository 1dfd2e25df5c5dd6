// The best split of each categorical pair, by a subset of its levels or by all of them.
#include "rows/histogram.cuh"
#include "search/precedence.cuh"
#include "search/subsets.cuh"

INLINE int read_histogram(const Problem& p, const Histogram& histogram, const Levels& levels) {
  auto is_present = [&](int level) { return histogram.within(p.width, level) > 0; };
  return team_enumerate(histogram.n_bins, is_present, [&](int level, int through) {
    if (!is_present(level)) return;
    levels.numbers[through - 1] = level;
    for (i64 k = 0; k < p.width; ++k) levels.of(through - 1)[k] = histogram.within(k, level);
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

INLINE void split_levels(const Problem& p, const Judge& judge, const Levels& levels, int feature, Cut& cut) {
  if (Criterion::split_levels(judge, levels, cut)) return;
  if (p.rule.multiway) branch_per_level(p, judge, levels, cut);
  else SubsetSearch<Block>{p, levels, cut}.choose(judge, feature);
}

INLINE void list_levels(const Levels& levels, const Search& search, const Tree& tree, i64 index, i64 rank, Counts* counts) {
  auto is_listed = [&](int level) { return levels.sides[level] != UNLISTED; };
  __syncthreads();
  int n_listed = team_enumerate(levels.n, is_listed, [](int, int) {});
  i64 start = team_broadcast(threadIdx.x ? 0 : atomic_add(&counts->n_listed, n_listed));
  team_enumerate(levels.n, is_listed, [&](int level, int through) {
    if (is_listed(level)) tree.levels[start + through - 1] = listed_level(levels, level);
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
HEAVY_KERNEL search_levels(Problem p, Nodes nodes, Entries entries, Units units, Search search,
                           Histograms histograms, Tree tree, Counts* listed, Capacity capacity, Scratch scratch) {
  i64 *missing = scratch_of(scratch), *space = missing + p.width;
  Levels levels = lay_out_levels<Block>(p, space + run_words(capacity.n_entries), capacity.n_levels);
  i64 per_node = listed ? search.n_picks : search.n_slots;
  for (i64 job = blockIdx.x; job < nodes.n_nodes * per_node; job += gridDim.x) {
    i64 index = job / per_node, slot = listed ? search.picks[job] : job % per_node;
    if (slot == NONE_CHOSEN) continue;
    Cut& cut = search.cuts[index * search.n_slots + slot];
    int feature = cut.feature;
    if (feature < 0 || !p.columns[feature].n_levels) continue;
    const i64* missing_sums = missing;
    int missing_stride = 1;
    __syncthreads();  // the previous levels have been read
    if (histograms.cells) {
      Histogram histogram = histogram_of(p, histograms, index, slot, feature);
      missing_sums = histogram.missing(), missing_stride = histogram.stride();
      levels.n = read_histogram(p, histogram, levels);
    } else {
      const Open& node = nodes.open[index];
      Run run = sort_node(p, node, entries, units, feature, space, capacity.n_entries, missing);
      read_run<Block>(p, units, node.start, run, levels);
    }
    __syncthreads();
    if (levels.n == 0) continue;
    Judge judge = open_feature(p, nodes, index, feature, missing_sums, missing_stride);
    judge.least_grade = least_grade_of(search, index, feature);
    split_levels(p, judge, levels, feature, cut);
    if (listed) list_levels(levels, search, tree, index, job % per_node, listed);
  }
}
