// Reading cells, and the one definition of which way a row goes.
//
// A cell is read as a key: the bits of its float64 as an integer that compares as the value does.
// Only integer instructions make one, since CuPy has denormal float32s flushed to zero and
// workstation cards are slow at float64.
#include "team.cuh"

constexpr i64 INFINITE_KEY = 0x7FF0000000000000ll, MINUS_INFINITE_KEY = ~INFINITE_KEY;
constexpr i64 MISSING_KEY = HIGHEST;

INLINE i64 signed_key(bool is_negative, i64 magnitude) {
  return is_negative && magnitude ? ~magnitude : magnitude;  // both zeros are equal
}

INLINE i64 key_of_bits(i64 bits) {
  i64 magnitude = bits & HIGHEST;
  return magnitude > INFINITE_KEY ? MISSING_KEY : signed_key(bits < 0, magnitude);
}

INLINE i64 key_of(double value) { return key_of_bits(__double_as_longlong(value)); }

INLINE double value_of(i64 key) { return __longlong_as_double(key ^ ((key >> 63) & HIGHEST)); }

// The bits of `whole` x 2^`exponent`, for a `whole` below 2^53.
INLINE i64 scaled_bits(i64 whole, int exponent) {
  if (whole == 0) return 0;
  int top = 63 - __clzll(whole);
  return ((i64)(1022 + top + exponent) << 52) + (whole << (52 - top));
}

INLINE i64 key_of_float32(u32 bits) {
  i64 rest = bits & 0x7FFFFFFFu;
  if (rest > 0x7F800000) return MISSING_KEY;
  i64 magnitude = rest == 0x7F800000 ? INFINITE_KEY
                  : rest < 0x800000  ? scaled_bits(rest, -149)
                                     : (rest << 29) + ((i64)(1023 - 127) << 52);
  return signed_key(bits >> 31, magnitude);
}

INLINE i64 key_of_integer(i64 number) {
  if (number >= 1ll << 53 || number <= -(1ll << 53)) return key_of((double)number);
  return signed_key(number < 0, scaled_bits(number < 0 ? -number : number, 0));
}

INLINE int level_of(i64 key) {
  return key ? (int)(((key & ((1ll << 52) - 1)) | 1ll << 52) >> (1075 - (key >> 52))) : 0;
}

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

// The child that a Node's or Surrogate's own test picks, or NO_CHILD.
template <class Test> INLINE int child_of(const Test& test, i64 key, const Listed* levels) {
  if (key == MISSING_KEY) return NO_CHILD;
  if (test.kind == THRESHOLD) return key > key_of(test.threshold);
  int level = level_of(key);
  if (test.kind == MULTIWAY) return level;
  const Listed* own = levels + test.levels_start;
  int n = test.n_listed, i = count_below([&](int j) { return (i64)own[j].level; }, n, level);
  return i < n && own[i].level == level ? (int)own[i].child : NO_CHILD;
}

INLINE int ask_surrogates(const Tree& tree, const Node& node, const Column* columns, i64 row) {
  for (int rank = 0; rank < node.n_surrogates; ++rank) {
    const Surrogate& surrogate = tree.surrogates[node.surrogates_start + rank];
    int child = child_of(surrogate, key_at(columns[surrogate.feature], row), tree.levels);
    if (child != NO_CHILD) return child ^ surrogate.flipped;
  }
  return NO_CHILD;
}
