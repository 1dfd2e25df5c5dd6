// Sending a table down all the packed trees of an ensemble. A thread takes a row, and the trees in order.
#include "predict/walking.cuh"

// Returns the row's leaf, and its `word`.
INLINE const Packed* find_leaf(const Forest& forest, const Member& tree, const Row& row, i64& word) {
  const Packed* node = descend(forest.nodes + tree.nodes, row, word);
  while (Stop(word).kind == LISTED) {
    const u32* entry = forest.counts + tree.counts + Stop(word).start;  // its test, offset and first level
    int high = row.high(entry[0] & FEATURE);
    const Listed* levels = forest.levels + tree.levels + entry[2];
    int child = high == Row::MISSING ? NO_CHILD : listed_child(levels, Stop(word).count, level_of_high(high));
    if (child == NO_CHILD) child = (entry[0] & MISSING_GOES_RIGHT) != 0;
    node = descend((const Packed*)((const char*)node + entry[1]) + child, row, word);
  }
  return node;
}

INLINE void add_answer(const Forest& forest, const Member& tree, Stop leaf, double* total) {
  if (leaf.kind == CERTAIN) {
    total[leaf.start] += 1.0;
  } else if (leaf.kind == VALUES) {
    ROLLED for (int slot = 0; slot < forest.width; ++slot) total[slot] += forest.values[tree.values + leaf.start + slot];
  } else {
    const u32* counts = forest.counts + tree.counts + leaf.start;
    ROLLED for (int i = 1; i <= leaf.count; ++i) total[counts[i] & 0xFFFF] += (double)(counts[i] >> 16) / (double)counts[0];
  }
}

// Adds to `totals` of (rows, `n_columns`), whose columns the trees take in turn. With `draws` of
// (trees, rows), only the trees that did not draw a row count, and they are added to its `n_trees`.
HEAVY_KERNEL add_leaves(Forest forest, Rows rows, double* totals, i64 n_columns, const int* draws, i64* n_trees) {
  if (thread_in_grid() >= rows.n_rows) return;
  Row row(rows, thread_in_grid());
  int n_added = 0;
  for (int number = 0, column = 0; number < forest.n_trees; ++number) {
    if (draws && draws[number * rows.n_rows + row.number]) continue;
    i64 word;
    find_leaf(forest, forest.members[number], row, word);
    add_answer(forest, forest.members[number], Stop(word), totals + row.number * n_columns + column);
    column = column + forest.width < n_columns ? column + (int)forest.width : 0, ++n_added;
  }
  if (draws) n_trees[row.number] += n_added;
}

// `leaves` is (rows, trees).
KERNEL find_leaves(Forest forest, Rows rows, i64* leaves) {
  if (thread_in_grid() >= rows.n_rows) return;
  Row row(rows, thread_in_grid());
  for (i64 number = 0, word; number < forest.n_trees; ++number) {
    const Member& tree = forest.members[number];
    leaves[row.number * forest.n_trees + number] = find_leaf(forest, tree, row, word) - (forest.nodes + tree.nodes);
  }
}
