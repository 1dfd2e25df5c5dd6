// The best cuts of a wave's new nodes. Job j's smaller child is its node 2j, and the larger 2j + 1.
#include "boosting/rule.cuh"
#include "runtime/keys.cuh"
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

// A feature's running sums in a histogram.
struct Running {
  Cell* cells;

  INLINE Cell through(int code) const { return cells[code]; }
  INLINE Cell of(int code) const { return code ? through(code) - through(code - 1) : through(0); }
};

// Where a block adds up to N_CODES cells: their gradients, then as many masses, in shared memory.
struct Window {
  i64* words = shared_words();

  INLINE Cell through(int i) const { return {words[i], words[N_CODES + i]}; }
  INLINE void set(int i, Cell sums) const { words[i] = sums.gradient, words[N_CODES + i] = sums.mass; }
  INLINE void accumulate(int n) const { accumulate_columns(words, 2, N_CODES, n); }
};

// Turns `n` cells into running sums, and takes those from their parent's, if it is not null.
INLINE void accumulate_cells(Cell* cells, Cell* parent, int n) {
  Window window;
  Cell before{};
  for (int first = 0; first < n; first += N_CODES) {
    int length = lesser(n - first, N_CODES);
    for (int i = threadIdx.x; i < length; i += blockDim.x) window.set(i, cells[first + i]);
    window.accumulate(length);
    for (int i = threadIdx.x; i < length; i += blockDim.x) {
      Cell through = cells[first + i] = before + window.through(i);
      if (parent) parent[first + i] = parent[first + i] - through;
    }
    before = before + window.through(length - 1);
    __syncthreads();  // the sums are written, and the window is free
  }
}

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

// Where each value has a bin, the threshold lies midway between the node's own values.
INLINE void settle_threshold(const double* values, int n_bins, Running cells, BestCut& cut) {
  int last_left = (int)cut.last_left;
  int first_right = count_below([&](int code) { return cells.through(code).mass; }, n_bins, cells.through(last_left).mass + 1);
  cut.last_left = n_bins - 1;
  if (first_right == n_bins) return;
  double below = cut.below = values[last_left], above = cut.above = values[first_right], middle = below / 2 + above / 2;
  i64 threshold = key_of(below <= middle && middle < above ? middle : below);
  cut.last_left = count_below([&](int code) { return key_of(values[code]); }, n_bins, threshold + 1) - 1;
}

INLINE void search_thresholds(const Scales& units, const Whole& whole, const BinCodes& codes, const BoostFeature& feature, Running cells, BestCut& cut) {
  Cell gaps = cells.of(feature.n_bins);
  Offer best{0.0, threadIdx.x, {}};
  for (int side = 0; side < (gaps.mass ? 2 : 1); ++side) {
    for (int code = threadIdx.x; code < feature.n_bins; code += blockDim.x) {
      Cell left = side ? cells.through(code) + gaps : cells.through(code);
      best.consider(gain_of(units, whole, left, feature.trend), (i64)side * feature.n_bins + code, left);
    }
  }
  if (!best.wins()) return;
  best.write(units, whole, cut);
  if (best.gain <= 0) return;
  cut.last_left = best.number % feature.n_bins;
  if (codes.is_exact) settle_threshold(codes.edges + feature.first_edge, feature.n_bins, cells, cut);
  if (gaps.mass) cut.missing_child = 1 - best.number / feature.n_bins;
  else if (feature.gap_code != LEARNED_GAPS) cut.missing_child = feature.gap_code > cut.last_left;
}

INLINE void search_subsets(const Scales& units, const Whole& whole, const BoostFeature& feature, Running cells, BestCut& cut) {
  // Codes that the node lacks come last, and add nothing.
  int n_codes = feature.n_bins + 1;
  Window ordered;
  double* keys = (double*)shared_words() + 2 * N_CODES;
  i64* ranks = shared_words() + 3 * N_CODES;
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
// parent's into the larger child's. Shared memory has 4 x N_CODES words.
KERNEL search_features(Growing g, const u8* allowed, BestCut* found) {
  Scales units = choose_units(g.plan, g.totals);
  i64 n_features = g.codes.n_features;
  for (i64 pair = blockIdx.x; pair < g.wave->n_jobs * n_features; pair += gridDim.x) {
    const Job& job = g.jobs[pair / n_features];
    const BoostFeature& feature = g.codes.features[pair % n_features];
    if (job.n_summed == 0) continue;
    auto cells_of = [&](i64 index) { return (Cell*)g.histograms + g.nodes[index].slot * g.codes.n_cells + feature.first_cell; };
    accumulate_cells(cells_of(job.node), job.sibling == NO_CHILD ? nullptr : cells_of(job.sibling), feature.n_bins + 1);
    for (int which = 0; which < 2; ++which) {
      i64 position = pair / n_features * 2 + which, index = searched_node(g, units, position);
      i64 place = position * n_features + pair % n_features;
      if (index == NO_CHILD) continue;
      Running cells{cells_of(index)};
      Whole whole{cells.through(feature.n_bins), g.nodes[index].lowest, g.nodes[index].highest};
      if (allowed && !allowed[place]) {
        if (threadIdx.x == 0) found[place].gain = 0.0;
      } else if (feature.is_categorical) {
        search_subsets(units, whole, feature, cells, found[place]);
      } else {
        search_thresholds(units, whole, g.codes, feature, cells, found[place]);
      }
      __syncthreads();  // shared memory is free
    }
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
