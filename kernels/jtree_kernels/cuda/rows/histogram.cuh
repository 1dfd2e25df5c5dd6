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

// The missing values' bin is `n_bins`.
INLINE int bin_of(const Codes& codes, const Histogram& histogram, int feature, i64 row) {
  int code = codes.of_cells[feature * codes.n_rows + row];
  if (code == MISSING_CODE) return histogram.n_bins;
  return histogram.is_numeric ? code >> (codes.bits - histogram.bits) : code;
}
