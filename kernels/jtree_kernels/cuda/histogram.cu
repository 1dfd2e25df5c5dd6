// Summing large nodes' entries by bin. A block takes one feature of one piece of a node.
#include "histogram.cuh"

// Only the sums that cannot be had from the others are added up, each in a plane of its own: the
// targets' slots, then as far as needed the count, WEIGHT and ROWS.
struct Planes {
  i64 n_slots, n;
  bool is_narrow, has_rows;  // plain counts fit 32 bits

  INLINE explicit Planes(const Problem& p) {
    n_slots = p.width - HEAD;
    is_narrow = !p.weighted && !is_regression(p);
    has_rows = p.weighted && (p.shares || criterion_of(p) == AGREEMENT);
    n = n_slots + (is_narrow ? 0 : 1 + p.weighted + has_rows);
  }

  INLINE i64 column(i64 plane) const {
    return plane <= n_slots ? HEAD + plane : plane == n_slots + 1 ? WEIGHT : ROWS;
  }
};

template <class Add>
INLINE void add_to_planes(const Problem& p, const Planes& planes, const Units& units, i64 i, Add add) {
  i64 weight = weight_of(p, units, i);
  for (i64 output = 0, at = i * p.n_outputs; output < p.n_outputs; ++output, ++at) {
    if (is_regression(p)) add(2 * output, units.sums[at]), add(2 * output + SQUARES, units.squares[at]);
    else add(output * p.n_classes + units.labels[at], weight);
  }
  if (planes.is_narrow) return;
  add(planes.n_slots, 1);
  if (p.weighted) add(planes.n_slots + 1, weight);
  if (planes.has_rows) add(planes.n_slots + 2, rows_of(p, units, i));
}

// For random cuts: each pair's extremes, into zeroed `ranges`.
KERNEL find_ranges(Problem p, Nodes nodes, Entries entries, Search search, u64* ranges) {
  Piece piece = piece_at(nodes, blockIdx.x / search.n_slots);
  i64 pair = piece.node * search.n_slots + blockIdx.x % search.n_slots;
  int feature = search.cuts[pair].feature;
  if (feature < 0 || p.columns[feature].n_levels) return;
  const int* rows = entries.rows + half_of(entries, nodes.open[piece.node].depth);
  Column column = p.columns[feature];
  Range range = {};
  for (i64 i = piece.start + threadIdx.x; i < piece.end; i += blockDim.x) range.include(key_at(column, rows[i]));
  range = range.of_team();
  if (threadIdx.x) return;
  Range& whole = ((Range*)ranges)[pair];
  atomicMax(&whole.low, range.low), atomicMax(&whole.high, range.high);
  atomicMax(&whole.finite_low, range.finite_low), atomicMax(&whole.finite_high, range.finite_high);
}

// A random cut is the one edge of a histogram with two bins.
KERNEL draw_boundaries(Nodes nodes, Search search, const u64* ranges) {
  i64 pair = thread_in_grid();
  if (pair >= nodes.n_nodes * search.n_slots) return;
  Cut& cut = search.cuts[pair];
  const Range& range = ((const Range*)ranges)[pair];
  if (range.high) cut.boundary = random_boundary(nodes.open[pair / search.n_slots], cut.feature, range);
}

// Adds to zeroed cells, through shared memory if the planes fit `n_halves` 32-bit words.
WIDE_KERNEL build_histograms(Problem p, Nodes nodes, Entries entries, Units units, Search search,
                             Bins bins, Histograms histograms, i64 n_halves) {
  // Blocks that run at the same time share their entries, which then come from the cache.
  Piece piece = piece_at(nodes, blockIdx.x / search.n_slots);
  i64 slot = blockIdx.x % search.n_slots;
  int feature = feature_to_build(nodes, search, histograms, piece.node, slot);
  if (feature < 0) return;
  Histogram histogram = histogram_of(p, histograms, piece.node, slot, feature);
  Planes planes(p);
  Column column = p.columns[feature];
  const int* rows = entries.rows + half_of(entries, nodes.open[piece.node].depth);
  i64 boundary = search.cuts[piece.node * search.n_slots + slot].boundary;
  auto bin_at = [&](i64 i) {
    if (bins.codes) return bin_of(bins, histogram, feature, rows[i]);
    i64 key = key_at(column, rows[i]);
    return key == MISSING_KEY ? histogram.n_bins : histogram.is_numeric ? (int)(key > boundary) : level_of(key);
  };
  int plane_size = histogram.n_bins + 1;
  if (planes.n * plane_size * (planes.is_narrow ? 1 : 2) > n_halves) {
    for (i64 i = piece.start + threadIdx.x; i < piece.end; i += blockDim.x) {
      int bin = bin_at(i);
      add_to_planes(p, planes, units, i, [&](i64 plane, i64 amount) {
        atomic_add(&histogram.through(planes.column(plane), bin), amount);
      });
    }
    return;
  }
  int size = (int)planes.n * plane_size;
  u32 *low = (u32*)shared_words(), *high = low + size;
  for (int i = threadIdx.x; i < (planes.is_narrow ? size : 2 * size); i += blockDim.x) low[i] = 0;
  __syncthreads();
  for (i64 i = piece.start + threadIdx.x; i < piece.end; i += blockDim.x) {
    int bin = bin_at(i);
    add_to_planes(p, planes, units, i, [&](i64 plane, i64 amount) {
      int at = (int)plane * plane_size + bin;
      if (planes.is_narrow) atomicAdd(low + at, 1u);
      else add_in_halves(low + at, high + at, amount);
    });
  }
  __syncthreads();  // every entry is in
  for (int i = threadIdx.x; i < size; i += blockDim.x) {
    i64 total = (i64)((planes.is_narrow ? 0 : (u64)high[i] << 32) | low[i]);
    if (total) atomic_add(&histogram.through(planes.column(i / plane_size), i % plane_size), total);
  }
}

// Fills in the columns that had no plane, and makes all of them running totals. A block per pair.
KERNEL accumulate_histograms(Problem p, Nodes nodes, Search search, Histograms histograms) {
  i64 index = blockIdx.x / search.n_slots, slot = blockIdx.x % search.n_slots;
  int feature = feature_to_build(nodes, search, histograms, index, slot);
  if (feature < 0) return;
  Histogram histogram = histogram_of(p, histograms, index, slot, feature);
  Planes planes(p);
  for (int bin = threadIdx.x; bin <= histogram.n_bins; bin += blockDim.x) {
    i64 &count = histogram.through(p.width, bin), uncounted = 0;
    if (planes.is_narrow) {
      for (i64 label = 0; label < p.n_classes; ++label) count += histogram.through(HEAD + label, bin);
      if (criterion_of(p) == AGREEMENT) uncounted = histogram.through(HEAD + NEITHER_SIDE, bin);
    }
    if (!p.weighted) histogram.through(WEIGHT, bin) = count;
    if (!planes.has_rows) histogram.through(ROWS, bin) = count - uncounted;
  }
  accumulate_columns(histogram.cells, p.width + 1, histogram.stride(), histogram.n_bins + 1);
}

// A block per pair. Running totals are made coarser by skipping.
KERNEL subtract_histograms(Problem p, Nodes nodes, Search search, Histograms histograms) {
  i64 index = blockIdx.x / search.n_slots;
  int feature = (int)(blockIdx.x % search.n_slots);
  if (!nodes.wanted[index] || !is_derived(nodes, histograms, index)) return;
  const Plan& plan = histograms.plans[index];
  Histogram own = histogram_of(p, histograms, index, feature, feature);
  Histogram sibling = histogram_of(p, histograms, plan.sibling, feature, feature);
  Histogram parent = locate(p, histograms, histograms.parents, plan.parent_cell, plan.parent_bits, feature, feature);
  int shift = own.is_numeric ? plan.parent_bits - plan.bits : 0;
  for (i64 column = 0; column <= p.width; ++column) {
    for (int edge = threadIdx.x; edge < own.stride(); edge += blockDim.x) {
      int same_edge = edge <= own.n_bins ? edge << shift : parent.n_bins + 1;
      own.before(column, edge) = parent.before(column, same_edge) - sibling.before(column, edge);
    }
  }
}
