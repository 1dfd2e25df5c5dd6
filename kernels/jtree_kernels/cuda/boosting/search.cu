// The best cuts of a wave's new nodes. Job j's smaller child is its node 2j, and the larger 2j + 1.
#include "boosting/rule.cuh"
#include "runtime/team.cuh"

constexpr int N_CODES = MAX_BINS + 1;

// NO_CHILD if there is none, or it will not be split.
INLINE i64 searched_node(const Growing& g, const Scales& units, i64 position) {
  const Job& job = g.jobs[position / 2];
  if (job.sibling == NO_CHILD) return position % 2 ? NO_CHILD : job.node;
  i64 index = position % 2 ? job.sibling : job.node;
  return may_split(g.plan, units, g.nodes[index]) ? index : NO_CHILD;
}

INLINE void allow_features(const Growing& g, const i64* starts, const i64* members, i64 n_groups, i64 index, u8* allowed) {
  constexpr u8 IS_MEMBER = 1, IS_ABOVE = 2;
  i64 n_above = 0;
  for (i64 above = g.nodes[index].parent; above != NO_CHILD; above = g.nodes[above].parent)
    n_above += !allowed[g.cuts[above].feature], allowed[g.cuts[above].feature] = IS_ABOVE;
  for (i64 group = 0; group < n_groups; ++group) {
    i64 n_held = 0;
    for (i64 i = starts[group]; i < starts[group + 1]; ++i) n_held += allowed[members[i]] >= IS_ABOVE;
    for (i64 i = starts[group]; n_held == n_above && i < starts[group + 1]; ++i) allowed[members[i]] |= IS_MEMBER;
  }
}

// A thread to a node. `allowed` and `pools` have an element for each of its features.
KERNEL choose_features(Growing g, const i64* starts, const i64* members, i64 n_groups, u8* allowed, int* pools) {
  i64 position = thread_in_grid(), n_features = g.codes.n_features, n_allowed = 0;
  if (position >= 2 * g.wave->n_jobs) return;
  i64 index = searched_node(g, choose_units(g.plan, g.totals), position);
  if (index == NO_CHILD) return;
  u8* own = allowed + position * n_features;
  int* pool = pools + position * n_features;
  for (i64 feature = 0; feature < n_features; ++feature) own[feature] = n_groups == 0;
  if (n_groups) allow_features(g, starts, members, n_groups, index, own);
  for (i64 feature = 0; feature < n_features; ++feature)
    if (own[feature]) pool[n_allowed++] = (int)feature;
  i64 n_drawn = greater((i64)ceil(g.plan.feature_share * (double)n_allowed), 1ll);
  for (i64 i = 0; i < n_drawn; ++i)
    pool[i + ((i64)(draw(g.nodes[index].seed, FEATURES, i) >> 32) * (n_allowed - i) >> 32)] = pool[i];
  for (i64 i = n_drawn; i < n_allowed; ++i) own[pool[i]] = 0;
}

// Running sums in shared memory: N_CODES gradients, then as many masses.
struct Running {
  i64* words;

  INLINE Cell through(int code) const { return {words[code], words[N_CODES + code]}; }
  INLINE Cell of(int code) const { return code ? through(code) - through(code - 1) : through(0); }
  INLINE void set(int code, Cell sums) const { words[code] = sums.gradient, words[N_CODES + code] = sums.mass; }
  INLINE void accumulate(int n) const { accumulate_columns(words, 2, N_CODES, n); }
};

// One thread's best cut so far. Among equal gains the lowest `number` wins.
struct Offer {
  double gain;
  i64 number;
  Cell left;

  INLINE void consider(double other, i64 its_number, Cell sums) {
    if (other > gain) gain = other, number = its_number, left = sums;
  }

  // Whether this thread's is the block's best.
  INLINE bool wins() const {
    bool is_top = team_max(__double_as_longlong(gain)) == __double_as_longlong(gain);
    return team_min(is_top ? number : HIGHEST) == number && is_top;
  }

  // Gaps go to the larger child, unless the caller knows better.
  INLINE void write(const Scales& units, const Whole& whole, BestCut& cut) const {
    cut.gain = gain, cut.left_gradient = left.gradient, cut.left_mass = left.mass;
    cut.missing_child = 2 * units.rows_in(left.mass) <= units.rows_in(whole.sums.mass);
  }
};

INLINE void search_thresholds(const Scales& units, const Whole& whole, const BoostFeature& feature, Running cells, BestCut& cut) {
  Cell gaps = cells.of(feature.n_bins);
  Offer best{0.0, threadIdx.x, {}};
  for (int side = 0; side < (gaps.mass ? 2 : 1); ++side) {
    for (int code = threadIdx.x; code < feature.n_bins; code += blockDim.x) {
      Cell left = side ? cells.through(code) + gaps : cells.through(code);
      best.consider(gain_of(units, whole, left, feature.trend), side * N_CODES + code, left);
    }
  }
  if (!best.wins()) return;
  best.write(units, whole, cut);
  cut.last_left = best.number % N_CODES;
  if (gaps.mass) cut.missing_child = 1 - best.number / N_CODES;
  else if (feature.gap_code != LEARNED_GAPS) cut.missing_child = feature.gap_code > cut.last_left;
}

INLINE void search_subsets(const Scales& units, const Whole& whole, const BoostFeature& feature, Running cells, BestCut& cut) {
  // Codes that the node lacks come last, and add nothing.
  int n_codes = feature.n_bins + 1;
  Running ordered{shared_words() + 4 * N_CODES};
  double* keys = (double*)shared_words() + 6 * N_CODES;
  i64* ranks = shared_words() + 7 * N_CODES;
  for (int code = threadIdx.x; code < n_codes; code += blockDim.x)
    keys[code] = cells.of(code).mass ? level_key(units, whole, cells.of(code)) : infinity();
  __syncthreads();  // the keys are written
  for (int code = threadIdx.x; code < n_codes; code += blockDim.x) {
    int rank = 0;
    for (int other = 0; other < n_codes; ++other) rank += keys[other] < keys[code] || (keys[other] == keys[code] && other < code);
    ordered.set(rank, cells.of(code)), ranks[code] = rank;
  }
  ordered.accumulate(n_codes);
  Offer best{0.0, threadIdx.x, {}};
  for (int i = threadIdx.x; i < n_codes; i += blockDim.x) best.consider(gain_of(units, whole, ordered.through(i), 0), i, ordered.through(i));
  if (!best.wins()) return;
  best.write(units, whole, cut);
  for (int word = 0; word < N_CODES / 64; ++word) cut.listed[word] = cut.on_right[word] = 0;
  for (int code = 0; code < n_codes; ++code) {
    if (!cells.of(code).mass) continue;
    u64 side = ranks[code] > best.number;
    if (code == feature.n_bins) cut.missing_child = (i64)side;
    else cut.listed[code >> 6] |= (i64)(1ull << (code & 63)), cut.on_right[code >> 6] |= (i64)(side << (code & 63));
  }
}

// A block takes a job and a feature. It turns the smaller child's cells into running sums, and the
// parent's into the larger child's. Shared memory has 8 x N_CODES words.
KERNEL search_features(Growing g, const u8* allowed, BestCut* found) {
  Scales units = choose_units(g.plan, g.totals);
  i64 n_features = g.codes.n_features;
  Running small{shared_words()}, large{shared_words() + 2 * N_CODES};
  for (i64 pair = blockIdx.x; pair < g.wave->n_jobs * n_features; pair += gridDim.x) {
    const Job& job = g.jobs[pair / n_features];
    const BoostFeature& feature = g.codes.features[pair % n_features];
    if (job.n_summed == 0) continue;
    auto cells_of = [&](i64 index) { return (Cell*)g.histograms + g.nodes[index].slot * g.codes.n_cells + feature.first_cell; };
    for (int code = threadIdx.x; code <= feature.n_bins; code += blockDim.x) small.set(code, cells_of(job.node)[code]);
    small.accumulate(feature.n_bins + 1);
    for (int code = threadIdx.x; code <= feature.n_bins; code += blockDim.x) {
      cells_of(job.node)[code] = small.through(code);
      if (job.sibling == NO_CHILD) continue;
      large.set(code, cells_of(job.sibling)[code] - small.through(code));
      cells_of(job.sibling)[code] = large.through(code);
    }
    for (int which = 0; which < 2; ++which) {
      __syncthreads();  // the sums are written, and the other child's search has ended
      i64 position = pair / n_features * 2 + which, index = searched_node(g, units, position);
      i64 place = position * n_features + pair % n_features;
      if (index == NO_CHILD) continue;
      Running cells = which ? large : small;
      Whole whole{cells.through(feature.n_bins), g.nodes[index].lowest, g.nodes[index].highest};
      if (allowed && !allowed[place]) {
        if (threadIdx.x == 0) found[place].gain = 0.0;
      } else if (feature.is_categorical) {
        search_subsets(units, whole, feature, cells, found[place]);
      } else {
        search_thresholds(units, whole, feature, cells, found[place]);
      }
    }
    __syncthreads();  // the next pair may overwrite them
  }
}

// A block to a node: its best cut is that of the first feature that gains most.
KERNEL adopt_best_cuts(Growing g, const BestCut* found) {
  Scales units = choose_units(g.plan, g.totals);
  for (i64 position = blockIdx.x; position < 2 * g.wave->n_jobs; position += gridDim.x) {
    i64 index = searched_node(g, units, position);
    if (index == NO_CHILD) continue;
    const BestCut* own = found + position * g.codes.n_features;
    Offer best{0.0, threadIdx.x, {}};
    for (i64 feature = threadIdx.x; feature < g.codes.n_features; feature += blockDim.x) best.consider(own[feature].gain, feature, {});
    if (!best.wins()) continue;
    g.cuts[index] = own[best.number], g.cuts[index].feature = best.number;
    Grown& node = g.nodes[index];
    g.places[index].priority = index ? lesser(best.gain, g.places[node.parent].priority) : best.gain;
    if (index) continue;
    Cell total = ((const Cell*)g.histograms)[g.codes.features[0].n_bins];
    node.gradient = total.gradient, node.mass = total.mass;
  }
}
