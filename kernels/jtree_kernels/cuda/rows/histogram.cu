// Summing large nodes' entries by bin.
#include "rows/entries.cuh"
#include "rows/histogram.cuh"
#include "rule/layouts.cuh"

// A bin's 32-bit words in shared memory, each in a plane of its own. Only the sums that cannot be had
// from the others are added up.
//
//   counts of classes    two to a word: a piece has fewer than 2^16 entries
//   otherwise            the count of entries, then two words for each of the criterion's sums and,
//                        as far as they are needed, for WEIGHT and ROWS
struct Planes {
  int n_own, n_sums;
  bool holds_counts, has_weight, has_rows;

  INLINE explicit Planes(const Problem& p) {
    holds_counts = Criterion::HAS_CLASSES && !p.weighted;
    has_weight = !Criterion::HAS_CLASSES && p.weighted;
    has_rows = p.weighted && Criterion::has_row_units(p);
    n_own = (int)p.width - HEAD, n_sums = n_own + has_weight + has_rows;
  }

  INLINE int n_words() const { return holds_counts ? (n_own + 1) / 2 : 1 + 2 * n_sums; }
  INLINE i64 column(int sum) const { return sum < n_own ? HEAD + sum : sum == n_own && has_weight ? WEIGHT : ROWS; }

  // Calls `add(sum, amount)` for what entry `i` adds, apart from the count.
  template <class Add> INLINE void add_entry(const Problem& p, const Units& units, i64 i, Add add) const {
    i64 weight = weight_of(p, units, i);
    Criterion::add_to_cell(p, units, i, weight, [&](i64 k, i64 amount) { add((int)k - HEAD, amount); });
    if (has_weight) add(n_own, weight);
    if (has_rows) add(n_sums - 1, Criterion::rows_of(p, units, i));
  }

  INLINE void add(u32* bin, int size, int sum, i64 amount) const {
    if (holds_counts) atomicAdd(bin + (n_own > 2 ? sum / 2 * size : 0), 1u << 16 * (sum & 1));
    else add_with_carry(bin + (1 + 2 * sum) * size, bin + (2 + 2 * sum) * size, amount);
  }

  INLINE i64 total(const u32* bin, int size, int sum) const {
    if (holds_counts) return (u16)(bin[sum / 2 * size] >> 16 * (sum & 1));
    return (i64)((u64)bin[(2 + 2 * sum) * size] << 32 | bin[(1 + 2 * sum) * size]);
  }
};

// Each slot has `n_ints` of shared memory. `read(row)` gives a row's codes.
template <class Read>
INLINE void add_up_in_shared(const Problem& p, const Units& units, const Piece& piece, const int* rows, const Quad& quad,
                             int n_ints, Read read) {
  Planes planes(p);
  for (int i = (int)piece.start + threadIdx.x; i < (int)piece.end; i += blockDim.x) {
    u64 codes = read(rows[i]);
    auto each_bin = [&](auto visit) {
      UNROLLED for (int j = 0; j < QUAD; ++j)
        if (quad.features[j] >= 0) visit((u32*)shared_words() + j * n_ints + quad.bin(codes, j), quad.n_bins[j] + 1);
    };
    planes.add_entry(p, units, i, [&](int sum, i64 amount) {
      each_bin([&](u32* bin, int size) { planes.add(bin, size, sum, amount); });
    });
    if (!planes.holds_counts) each_bin([](u32* bin, int) { atomicAdd(bin, 1u); });
  }
}

INLINE void merge_from_shared(const Problem& p, const Histogram& histogram, const u32* words) {
  Planes planes(p);
  for (int bin = threadIdx.x, size = histogram.n_bins + 1; bin < size; bin += blockDim.x) {
    if (!planes.holds_counts && words[bin]) atomic_add(&histogram.through(p.width, bin), words[bin]);
    for (int sum = 0; sum < planes.n_sums; ++sum)
      if (i64 total = planes.total(words + bin, size, sum)) atomic_add(&histogram.through(planes.column(sum), bin), total);
  }
}

// For a feature with too many levels, or for too many classes. `bin_of(row)` gives a row's bin.
template <class BinOf>
INLINE void add_up_globally(const Problem& p, const Units& units, const Piece& piece, const int* rows,
                            const Histogram& histogram, BinOf bin_of) {
  Planes planes(p);
  for (i64 i = piece.start + threadIdx.x; i < piece.end; i += blockDim.x) {
    int bin = bin_of(rows[i]);
    planes.add_entry(p, units, i, [&](int sum, i64 amount) { atomic_add(&histogram.through(planes.column(sum), bin), amount); });
    if (!planes.holds_counts) atomic_add(&histogram.through(p.width, bin), 1);
  }
}

// Adds to zeroed cells. A block takes `n_together` slots of a piece, and only one if cuts are random.
// Blocks that run at the same time share their entries and codes, which then come from the cache.
WIDE_KERNEL build_histograms(Problem p, Nodes nodes, Entries entries, Units units, Search search,
                             Codes codes, Histograms histograms, i64 n_together, i64 n_ints) {
  Piece piece = piece_at(nodes, blockIdx.x / Quad::blocks_per_piece(search, (int)n_together));
  Quad quad(p, search, codes, histograms, piece.node, (int)n_together,
            [&](i64 slot) { return feature_to_build(nodes, search, histograms, piece.node, slot); });
  if (quad.is_empty()) return;
  const int* rows = rows_in_half(entries, nodes.open[piece.node]);
  auto code_at_random = [&](int row) -> u64 {
    Column column = p.columns[quad.features[0]];
    i64 key = key_at(column, row), boundary = search.cuts[piece.node * search.n_slots + quad.first_slot].boundary;
    return key == MISSING_KEY ? MISSING_CODE : column.n_levels ? level_of(key) : key > boundary;
  };
  UNROLLED for (int j = 0; j < QUAD; ++j) {
    if (quad.features[j] < 0) continue;
    i64 n_words = (i64)Planes(p).n_words() * (quad.n_bins[j] + 1);
    if (n_words > n_ints) {
      add_up_globally(p, units, piece, rows, quad.histogram(p, histograms, j),
                      [&](int row) { return quad.bin(j || codes.of_cells ? quad.read(codes, row) : code_at_random(row), j); });
      quad.features[j] = -1;
    } else {
      for (int i = threadIdx.x; i < n_words; i += blockDim.x) ((u32*)shared_words())[j * n_ints + i] = 0;
    }
  }
  if (quad.is_empty()) return;
  __syncthreads();
  if (!codes.of_cells) add_up_in_shared(p, units, piece, rows, quad, (int)n_ints, code_at_random);
  else with_known_layout(p, [&](const Problem& known) {
    add_up_in_shared(known, units, piece, rows, quad, (int)n_ints, [&](int row) { return quad.read(codes, row); });
  });
  __syncthreads();  // every entry is in
  UNROLLED for (int j = 0; j < QUAD; ++j)
    if (quad.features[j] >= 0) merge_from_shared(p, quad.histogram(p, histograms, j), (u32*)shared_words() + j * n_ints);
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
    if (!planes.has_weight) {
      i64 weight = 0;
      for (i64 label = 0; label < p.n_classes; ++label) weight += cell(HEAD + label);
      cell(WEIGHT) = Criterion::HAS_CLASSES ? weight : cell(p.width);
    }
    if (planes.holds_counts) cell(p.width) = cell(WEIGHT), cell(ROWS) = Criterion::rows_from_counts(cell);
    else if (!planes.has_rows) cell(ROWS) = cell(p.width);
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
