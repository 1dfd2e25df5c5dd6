// Reading cells as keys, and the one definition of which way a row goes.
#include "runtime/keys.cuh"

constexpr int MISSING_CODE = 0xFFFF;

INLINE i64 key_at(const Column& column, i64 row) {
  i64 address = column.address + row * column.stride, number, null = 1;
  switch (column.type) {
    case FLOAT32: return key_of_float32(*(const u32*)address);
    case FLOAT64: return key_of_bits(*(const i64*)address);
    case INT8: number = *(const i8*)address, null = -128; break;
    case INT16: number = *(const short*)address, null = -32768; break;
    case INT32: number = *(const int*)address, null = -(1ll << 31); break;
    case INT64: number = *(const i64*)address, null = LOWEST; break;
    case UINT8: number = *(const u8*)address; break;
    case UINT16: number = *(const u16*)address; break;
    default: number = *(const u32*)address;
  }
  return column.nullable && null < 0 && number == null ? MISSING_KEY : key_of_integer(number);
}

INLINE int listed_child(const Listed* levels, int n, int level) {
  int i = count_below([&](int j) { return (i64)levels[j].level; }, n, level);
  return i < n && levels[i].level == level ? (int)levels[i].child : NO_CHILD;
}

// The child that a Node's or Surrogate's own test picks, or NO_CHILD.
template <class Test> INLINE int child_of(const Test& test, i64 key, const Listed* levels) {
  if (key == MISSING_KEY) return NO_CHILD;
  if (test.kind == THRESHOLD) return key > key_of(test.threshold);
  int level = level_of(key);
  if (test.kind == MULTIWAY) return level;
  return listed_child(levels + test.levels_start, test.n_listed, level);
}

INLINE int ask_surrogates(const Tree& tree, const Node& node, const Column* columns, i64 row) {
  for (int rank = 0; rank < node.n_surrogates; ++rank) {
    const Surrogate& surrogate = tree.surrogates[node.surrogates_start + rank];
    int child = child_of(surrogate, key_at(columns[surrogate.feature], row), tree.levels);
    if (child != NO_CHILD) return child ^ surrogate.flipped;
  }
  return NO_CHILD;
}

// The child that a row goes to from an inner node, or EVERY_CHILD.
INLINE int next_child(const Tree& tree, const Node& node, const Column* columns, i64 row) {
  int child = child_of(node, key_at(columns[node.feature], row), tree.levels);
  if (child == NO_CHILD) child = ask_surrogates(tree, node, columns, row);
  return child == NO_CHILD ? node.missing_child : child;
}
