// Numbering binary subtrees that were grown level by level, as a finished tree is numbered. While
// they grow, `first_child` counts within the children of one step.
#include "team.cuh"

// From the deepest level up: how many nodes lie below each.
KERNEL count_descendants(const Node* nodes, i64 n_nodes, int* n_below, const int* below_children) {
  i64 index = thread_in_grid();
  if (index >= n_nodes) return;
  int first = nodes[index].first_child;
  n_below[index] = first == NO_CHILD ? 0 : 2 + below_children[first] + below_children[first + 1];
}

// From the roots down: copy each node to its Spot, and give its children theirs.
KERNEL number_nodes(Tree grown, i64 n_nodes, i64 n_values, const Spot* spots, const int* below_children,
                    Spot* children_spots, i64 levels_before, i64 surrogates_before, Tree out) {
  i64 index = thread_in_grid();
  if (index >= n_nodes) return;
  Spot spot = spots[index];
  Node record = grown.nodes[index];
  if (record.kind != LEAF) {
    int first = record.first_child, next = spot.first_child + 2;
    children_spots[first] = Spot{spot.root, spot.first_child, next};
    children_spots[first + 1] = Spot{spot.root, spot.first_child + 1, next + below_children[first]};
    record.first_child = spot.first_child;
  }
  if (record.n_listed) record.levels_start += (int)levels_before;
  if (record.n_surrogates) record.surrogates_start += (int)surrogates_before;
  i64 to = (i64)spot.root + spot.number;
  out.nodes[to] = record;
  for (i64 slot = 0; slot < n_values; ++slot) out.values[to * n_values + slot] = grown.values[index * n_values + slot];
}
