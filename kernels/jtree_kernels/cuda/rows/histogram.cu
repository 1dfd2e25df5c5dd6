// Summing large nodes' entries by bin. A block takes one feature of one piece of a node.
#include "criterion.cuh"
#include "rows/entries.cuh"
#include "rows/histogram.cuh"

// Only the sums that cannot be had from the others are added up, each in a plane of its own: the
// criterion's, then as far as needed the count, WEIGHT and ROWS.
struct Planes {
  i64 n_own, n;
  bool holds_counts, has_rows;

  INLINE explicit Planes(const Problem& p) {
    n_own = p.width - HEAD;
    holds_counts = Criterion::holds_counts(p);
    has_rows = p.weighted && Criterion::has_row_units(p);
    n = n_own + (holds_counts ? 0 : 1 + p.weighted + has_rows);
  }

  INLINE i64 column(i64 plane) const {
    return plane <= n_own ? HEAD + plane : plane == n_own + 1 ? WEIGHT : ROWS;
  }
};

template <class Add>
INLINE void add_to_planes(const Problem& p, const Planes& planes, const Units& units, i64 i, Add add) {
  i64 weight = weight_of(p, units, i);
  Criterion::add_to_cell(p, units, i, weight, [&](i64 k, i64 amount) { add(k - HEAD, amount); });
  if (planes.holds_counts) return;
  add(planes.n_own, 1);
  if (p.weighted) add(planes.n_own + 1, weight);
  if (planes.has_rows) add(planes.n_own + 2, Criterion::rows_of(p, units, i));
}

// Adds to zeroed cells, through shared memory if the planes fit its `n_ints`.
WIDE_KERNEL build_histograms(Problem p, Nodes nodes, Entries entries, Units units, Search search,
                             Codes codes, Histograms histograms, i64 n_ints) {
  // Blocks that run at the same time share their entries, which then come from the cache.
  Piece piece = piece_at(nodes, blockIdx.x / search.n_slots);
  i64 slot = blockIdx.x % search.n_slots;
  int feature = feature_to_build(nodes, search, histograms, piece.node, slot);
  if (feature < 0) return;
  Histogram histogram = histogram_of(p, histograms, piece.node, slot, feature);
  Planes planes(p);
  Column column = p.columns[feature];
  const int* rows = rows_in_half(entries, nodes.open[piece.node]);
  i64 boundary = search.cuts[piece.node * search.n_slots + slot].boundary;
  auto bin_at = [&](i64 i) {
    if (codes.of_cells) return bin_of(codes, histogram, feature, rows[i]);
    i64 key = key_at(column, rows[i]);
    return key == MISSING_KEY ? histogram.n_bins : histogram.is_numeric ? (int)(key > boundary) : level_of(key);
  };
  int plane_size = histogram.n_bins + 1;
  if (planes.n * plane_size * (planes.holds_counts ? 1 : 2) > n_ints) {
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
  for (int i = threadIdx.x; i < (planes.holds_counts ? size : 2 * size); i += blockDim.x) low[i] = 0;
  __syncthreads();
  for (i64 i = piece.start + threadIdx.x; i < piece.end; i += blockDim.x) {
    int bin = bin_at(i);
    add_to_planes(p, planes, units, i, [&](i64 plane, i64 amount) {
      int at = (int)plane * plane_size + bin;
      if (planes.holds_counts) atomicAdd(low + at, 1u);
      else add_with_carry(low + at, high + at, amount);
    });
  }
  __syncthreads();  // every entry is in
  for (int i = threadIdx.x; i < size; i += blockDim.x) {
    i64 total = (i64)((planes.holds_counts ? 0 : (u64)high[i] << 32) | low[i]);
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
    auto cell = [&](i64 k) -> i64& { return histogram.through(k, bin); };
    if (planes.holds_counts) {
      Criterion::complete_head(p, cell);
    } else {
      if (!p.weighted) cell(WEIGHT) = cell(p.width);
      if (!planes.has_rows) cell(ROWS) = cell(p.width);
    }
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
