// A node's scales, value and impurity. A thread takes a node, after each pass of rows/totals.cu:
// measure_pieces -> scale_nodes -> add_up_pieces -> describe_nodes.
#include "criterion.cuh"

// Also clears the totals.
KERNEL scale_nodes(Problem p, Nodes nodes) {
  if (thread_in_grid() >= nodes.n_nodes) return;
  Summary summary = summary_of(p, nodes, thread_in_grid());
  Open& node = summary.node;
  for (i64 k = 0; k < p.totals_width; ++k) summary.totals[k] = 0;
  i64 n = node.n_entries;
  if (n == 0) return;
  double fill = 1.0, weight = 0.0;
  if (p.weighted) {
    const Extent& extent = *summary.extent;
    weight = lesser((double)(extent.units + n) / node.weight_scale, (double)n * value_of(extent.heaviest));
    fill = weight * node.weight_scale / CAPACITY;
  }
  node.rescaled = node.target_scale == 0 || !(fill * Criterion::target_fill(p, summary) >= STALE);
  if (!node.rescaled) return;
  node.square_scale = node.target_scale = 1.0;
  if (p.weighted) node.weight_scale = CAPACITY / power_above(weight);
  Criterion::scale_targets(p, summary);
}

// Writes each node into the tree as a leaf. With `want_all`, even pure nodes are searched.
KERNEL describe_nodes(Problem p, Nodes nodes, Tree tree, i64 want_all) {
  i64 index = thread_in_grid();
  if (index >= nodes.n_nodes) return;
  Summary summary = summary_of(p, nodes, index);
  Open& node = summary.node;
  Node record = {};
  record.first_child = NO_CHILD;
  double* values = tree.values + index * p.n_values;
  if (node.n_entries) {
    Criterion::evaluate(p, summary, values);
    i64 rows = summary.totals[ROWS];
    double weight = (double)summary.totals[WEIGHT] / node.weight_scale;
    record.impurity = Criterion::in_own_terms(p, node, node.cost) / weight;
    record.weight = weight * p.rule.common_weight;
    record.n_rows = (double)rows / (p.shares ? (double)SHARED_ROW : 1.0);
    node.splittable = node.cost > 0 && node.depth < p.rule.max_depth && rows >= p.rule.min_rows_split;
  } else {  // a branch that no row took
    node.splittable = false;
    for (i64 i = 0; i < p.n_values; ++i) values[i] = 0.0;
  }
  tree.nodes[index] = record;
  nodes.wanted[index] = node.splittable || want_all;
}
