// Finding one pair's histogram, and an entry's bin in it.
#include "rule/records.cuh"
#include "storage/cells.cuh"

INLINE Histogram locate(const Problem& p, const Histograms& histograms, const i64* cells, i64 first,
                        int bits, i64 slot, int feature) {
  int n_levels = p.columns[feature].n_levels;
  i64 numeric = (1ll << bits) + END_CELLS;
  first += histograms.ahead ? histograms.ahead[slot].n_numeric * numeric + histograms.ahead[slot].level_cells
                            : slot * greater(numeric, p.max_levels + END_CELLS);
  return Histogram{(i64*)cells + first * (p.width + 1), first, n_levels ? n_levels : 1 << bits, bits, n_levels == 0};
}

INLINE Histogram histogram_of(const Problem& p, const Histograms& histograms, i64 index, i64 slot, int feature) {
  const Plan& plan = histograms.plans[index];
  return locate(p, histograms, histograms.cells, plan.first_cell, plan.bits, slot, feature);
}

// Whether a node's histograms are its parent's less its sibling's. New scales rule that out.
INLINE bool is_derived(const Nodes& nodes, const Histograms& histograms, i64 index) {
  const Plan& plan = histograms.plans[index];
  return plan.parent_cell >= 0 && !nodes.open[index].rescaled && !nodes.open[plan.sibling].rescaled;
}

// The feature to sum from a pair's entries, or -1 if nothing needs that.
INLINE int feature_to_build(const Nodes& nodes, const Search& search, const Histograms& histograms,
                            i64 index, i64 slot) {
  if (is_derived(nodes, histograms, index)) return -1;
  i64 sibling = histograms.plans[index].sibling;
  bool serves = sibling >= 0 && nodes.wanted[sibling] && is_derived(nodes, histograms, sibling);
  return serves ? (int)slot : search.cuts[index * search.n_slots + slot].feature;
}

// Up to a QUAD of one node's slots, whose bins a block reads together. Index its arrays only in
// unrolled loops, so that they stay in registers.
struct Quad {
  int features[QUAD];  // -1 for a slot to leave out
  int shifts[QUAD], n_bins[QUAD];
  i64 index, first_slot;
  bool is_side_by_side;

  // For the block's `n` slots of a piece's node. `feature_of(slot)` may leave one out.
  template <class FeatureOf>
  INLINE Quad(const Problem& p, const Search& search, const Codes& codes, const Histograms& histograms, i64 index,
              int n, FeatureOf feature_of)
      : index(index), first_slot(blockIdx.x % blocks_per_piece(search, n) * n), is_side_by_side(search.n_slots == p.n_features) {
    int bits = histograms.plans[index].bits;
    UNROLLED for (int j = 0; j < QUAD; ++j) {
      features[j] = j < n && first_slot + j < search.n_slots ? feature_of(first_slot + j) : -1;
      int n_levels = features[j] < 0 ? 0 : p.columns[features[j]].n_levels;
      n_bins[j] = n_levels ? n_levels : 1 << bits, shifts[j] = n_levels || !codes.of_cells ? 0 : (int)codes.bits - bits;
    }
  }

  static INLINE u32 blocks_per_piece(const Search& search, int n) { return ((u32)search.n_slots + n - 1) / n; }

  INLINE bool is_empty() const { return (features[0] & features[1] & features[2] & features[3]) < 0; }

  INLINE Histogram histogram(const Problem& p, const Histograms& histograms, int j) const {
    return histogram_of(p, histograms, index, first_slot + j, features[j]);
  }

  // A row's codes, the first slot's in the low bits.
  INLINE u64 read(const Codes& codes, int row) const {
    const u16* own = codes.of_cells + (u64)(u32)row * (u32)codes.row_size;
    if (is_side_by_side) return __ldg((const u64*)own + first_slot / QUAD) >> 16 * (first_slot % QUAD);
    u64 all = 0;
    UNROLLED for (int j = 0; j < QUAD; ++j) all |= features[j] < 0 ? 0 : (u64)__ldg(own + features[j]) << 16 * j;
    return all;
  }

  // The missing values' is `n_bins`: however far it is shifted, their code stays above the others.
  INLINE int bin(u64 all, int j) const { return lesser((int)(u16)(all >> 16 * j) >> shifts[j], n_bins[j]); }
};
