// Making a node's best cut its split, if it gains enough.
#include "criterion.cuh"

// The threshold or the list of levels follows later.
INLINE bool accept(const Problem& p, const Open& node, const i64* totals, const Cut& cut, Node& record) {
  double gain = Criterion::in_own_terms(p, node, cut.gain + node.grid);
  double weight = over((double)totals[WEIGHT], node.weight_scale);
  if (gain < p.rule.min_gain || gain < p.rule.min_gain_per_weight * weight) return false;
  int n_levels = p.columns[cut.feature].n_levels;
  record.feature = cut.feature;
  record.kind = n_levels == 0 ? THRESHOLD : p.rule.multiway ? MULTIWAY : SUBSET;
  record.n_children = record.kind == MULTIWAY ? n_levels : 2;
  record.missing_child = p.rule.missing == FRACTIONAL ? EVERY_CHILD : cut.missing_child;
  return true;
}
