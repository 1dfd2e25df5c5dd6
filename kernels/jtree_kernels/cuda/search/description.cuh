// A node's scales, value and impurity. One thread makes each call, after a pass of rows/totals.cuh:
// measure_span -> scale_node -> add_up_span -> describe_node.
#include "criterion.cuh"

// Also clears the totals.
INLINE void scale_node(const Problem& p, const Summary& summary) {
  Open& node = summary.node;
  for (i64 k = 0; k < p.totals_width; ++k) summary.totals[k] = 0;
  i64 n = node.n_entries;
  if (n == 0) return;
  double fill = 1.0, weight = 0.0;
  if (p.weighted) {
    const Extent& extent = *summary.extent;
    weight = lesser(over((double)(extent.units + n), node.weight_scale), (double)n * value_of(extent.heaviest));
    fill = weight * node.weight_scale / CAPACITY;
  }
  node.rescaled = node.target_scale == 0 || !(fill * Criterion::target_fill(p, summary) >= STALE);
  if (!node.rescaled) return;
  node.square_scale = node.target_scale = 1.0;
  if (p.weighted) node.weight_scale = over(CAPACITY, power_above(weight));
  Criterion::scale_targets(p, summary);
}

// The node as a leaf.
INLINE Node describe_node(const Problem& p, const Summary& summary, double* values) {
  Open& node = summary.node;
  Node record = {};
  record.first_child = NO_CHILD;
  if (node.n_entries) {
    Criterion::evaluate(p, summary, values);
    i64 rows = summary.totals[ROWS];
    double weight = over((double)summary.totals[WEIGHT], node.weight_scale);
    record.impurity = Criterion::in_own_terms(p, node, node.cost) / weight;
    record.weight = weight * p.rule.common_weight;
    record.n_rows = p.shares ? (double)rows / (double)SHARED_ROW : (double)rows;
    node.splittable = node.cost > 0 && node.depth < p.rule.max_depth && rows >= p.rule.min_rows_split;
  } else {  // a branch that no row took
    node.splittable = false;
    for (i64 i = 0; i < p.n_values; ++i) values[i] = 0.0;
  }
  return record;
}
