// Sending a table down a finished tree, a thread to a row.
#include "predict/walking.cuh"

// Packs the plain thresholds, of which most trees are made. Any other node becomes a stop, whose word
// says whether it is a leaf. A thread per node.
KERNEL pack_thresholds(Tree tree, i64 n_nodes, Packed* packed) {
  i64 index = thread_in_grid();
  if (index >= n_nodes) return;
  const Node& node = tree.nodes[index];
  i64 offset = (node.first_child - index) * (i64)sizeof(Packed);
  bool fits = node.kind == THRESHOLD && node.n_surrogates == 0 && node.missing_child != EVERY_CHILD && offset == (u32)offset;
  u32 test = node.feature | (node.missing_child ? MISSING_GOES_RIGHT : 0);
  packed[index] = fits ? Packed{__double_as_longlong(node.threshold), test, (u32)offset} : Packed{node.kind != LEAF, 0, 0};
}

// Writes the `n_bytes` of each row's leaf in `answers`, or without them the leaf as an int64.
KERNEL look_up_leaves(Tree tree, const Packed* packed, Rows rows, const void* answers, i64 n_bytes, void* found) {
  i64 row = thread_in_grid(), index = 0;
  if (row >= rows.n_rows) return;
  Row cells(rows, row);
  for (i64 is_inner; index = descend(packed + index, cells, is_inner) - packed, is_inner;) {
    const Node& node = tree.nodes[index];
    int child = next_child(tree, node, rows.columns, row);
    index = node.first_child + (child == EVERY_CHILD ? 0 : child);
    for (int sibling = 1; sibling < (child == EVERY_CHILD ? node.n_children : 0); ++sibling)
      if (tree.nodes[node.first_child + sibling].weight > tree.nodes[index].weight) index = node.first_child + sibling;
  }
  if (!answers) {
    ((i64*)found)[row] = index;
  } else if (n_bytes % 8 == 0) {
    for (i64 i = 0, n = n_bytes / 8; i < n; ++i) ((i64*)found)[row * n + i] = ((const i64*)answers)[index * n + i];
  } else {
    for (i64 i = 0; i < n_bytes; ++i) ((u8*)found)[row * n_bytes + i] = ((const u8*)answers)[index * n_bytes + i];
  }
}

// Adds up the leaves that a row reaches, depth first as on the CPU. The grid strides over the rows,
// and each thread has a Fork for every depth of the tree, interleaved with the other threads'.
KERNEL blend_leaves(Tree tree, const Column* columns, i64 n_rows, i64 n_values, Fork* forks, double* blended) {
  i64 n_threads = (i64)gridDim.x * blockDim.x;
  Fork* own = forks + thread_in_grid();
  for (i64 row = thread_in_grid(); row < n_rows; row += n_threads) {
    double *values = blended + row * n_values, share = 1.0;
    for (i64 i = 0; i < n_values; ++i) values[i] = 0.0;
    for (i64 index = 0, n_forks = 0; index >= 0;) {
      const Node& node = tree.nodes[index];
      if (node.kind == LEAF) {
        for (i64 i = 0; i < n_values; ++i) values[i] += share * tree.values[index * n_values + i];
      } else {
        int child = next_child(tree, node, columns, row);
        if (child != EVERY_CHILD) {
          index = node.first_child + child;
          continue;
        }
        own[n_forks++ * n_threads] = Fork{share, (int)index, 0};
      }
      for (index = -1; index < 0 && n_forks;) {
        Fork& fork = own[(n_forks - 1) * n_threads];
        const Node& parent = tree.nodes[fork.node];
        int next = parent.first_child + fork.n_taken++;
        if (tree.nodes[next].weight > 0) index = next, share = fork.share * tree.nodes[next].weight / parent.weight;
        n_forks -= fork.n_taken == parent.n_children;
      }
    }
  }
}
