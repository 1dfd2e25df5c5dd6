// What passes from a node to its children.
#include "rule/draws.cuh"

// Between the predictions on the two sides of a Cut or a Best: there monotonic constraints part.
template <class AnyCut> INLINE double middle_of(const AnyCut& cut) { return cut.left_value / 2 + cut.right_value / 2; }

// With the range of `n_entries` from `start` on. `trend` is that of the split's feature.
INLINE Open child_of_node(const Open& node, int trend, double middle, int number, i64 start, i64 n_entries) {
  Open child = node;
  child.depth += 1, child.seed = (i64)draw(node.seed, CHILDREN, number);
  child.n_entries = n_entries, child.start = start, child.end = start + n_entries;
  if (trend && (number == 0) == (trend > 0)) child.highest = middle;
  else if (trend) child.lowest = middle;
  return child;
}

// Where no row lacked the value, such rows are to follow the majority.
INLINE void learn_missing_child(Node& record, i64 n_left, i64 n_right) {
  if (record.missing_child == NO_CHILD) record.missing_child = n_right >= n_left;
}

INLINE void copy_targets(const Problem& p, const void* source, i64 i, void* target, i64 j) {
  for (i64 output = 0, from = i * p.n_outputs, to = j * p.n_outputs; output < p.n_outputs; ++output, ++from, ++to) {
    if (p.target_bytes == sizeof(i64)) ((i64*)target)[to] = ((const i64*)source)[from];
    else ((int*)target)[to] = ((const int*)source)[from];
  }
}

INLINE void copy_entry(const Problem& p, const Entries& source, i64 i, const Entries& target, i64 j) {
  target.rows[j] = source.rows[i];
  copy_targets(p, source.targets, i, target.targets, j);
  if (p.weighted) target.weights[j] = source.weights[i];
  if (p.shares) target.shares[j] = source.shares[i];
}
