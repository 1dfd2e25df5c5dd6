// Numbering binary subtrees that were grown a generation at a time, as a finished tree is numbered.
// While they grow, `first_child` counts within the children of one batch. A thread takes a node.
#include "runtime/basics.cuh"

// From the last generation up.
KERNEL count_descendants(Tree grown, i64 n_nodes, Numbering numbering) {
  i64 index = thread_in_grid();
  if (index >= n_nodes) return;
  const int* below_children = numbering.n_below + numbering.first_child;
  int first = grown.nodes[index].first_child;
  int n_below = first == NO_CHILD ? 0 : 2 + below_children[first] + below_children[first + 1];
  numbering.n_below[numbering.first + index] = n_below;
}

// From the roots down: copy each node to its Spot, and give its children theirs.
KERNEL number_nodes(Tree grown, i64 n_nodes, i64 n_values, Numbering numbering, Tree out) {
  i64 index = thread_in_grid();
  if (index >= n_nodes) return;
  Spot spot = numbering.spots[numbering.first + index];
  Node record = grown.nodes[index];
  if (record.kind != LEAF) {
    i64 first = numbering.first_child + record.first_child;
    int next = spot.first_child + 2;
    numbering.spots[first] = Spot{spot.root, spot.first_child, next};
    numbering.spots[first + 1] = Spot{spot.root, spot.first_child + 1, next + numbering.n_below[first]};
    record.first_child = spot.first_child;
  }
  if (record.n_listed) record.levels_start += (int)numbering.levels_before;
  if (record.n_surrogates) record.surrogates_start += (int)numbering.surrogates_before;
  i64 to = (i64)spot.root + spot.number;
  out.nodes[to] = record;
  for (i64 i = 0; i < n_values; ++i) out.values[to * n_values + i] = grown.values[index * n_values + i];
}

// Closes the gaps between subtrees that were grown with room to spare. A block takes a subtree.
KERNEL pack_subtrees(Tree grown, const Subtree* spans, const i64* starts, i64 n_values, Tree out) {
  constexpr i64 NODE_WORDS = sizeof(Node) / sizeof(i64);
  i64 from = spans[blockIdx.x].start, to = starts[blockIdx.x], n = spans[blockIdx.x].n_nodes;
  for (i64 i = threadIdx.x; i < n * NODE_WORDS; i += blockDim.x) ((i64*)(out.nodes + to))[i] = ((const i64*)(grown.nodes + from))[i];
  for (i64 i = threadIdx.x; i < n * n_values; i += blockDim.x) out.values[to * n_values + i] = grown.values[from * n_values + i];
}
