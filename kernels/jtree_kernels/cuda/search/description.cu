// The steps of description.cuh for a batch. A thread takes a node.
#include "search/description.cuh"

KERNEL scale_nodes(Problem p, Nodes nodes) {
  if (thread_in_grid() < nodes.n_nodes) scale_node(p, summary_of(p, nodes, thread_in_grid()));
}

// With `want_all`, even pure nodes are searched.
KERNEL describe_nodes(Problem p, Nodes nodes, Tree tree, i64 want_all) {
  i64 index = thread_in_grid();
  if (index >= nodes.n_nodes) return;
  tree.nodes[index] = describe_node(p, summary_of(p, nodes, index), tree.values + index * p.n_values);
  nodes.wanted[index] = nodes.open[index].splittable || want_all;
}
