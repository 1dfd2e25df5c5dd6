// Small questions about users' arrays, answered where those lie.
#include "runtime/team.cuh"
#include "storage/cells.cuh"

// `found` has a flag per feature, which starts as 0. A thread keeps to one feature, and neighbouring
// threads read neighbouring cells. The grid has at least one for each feature.
KERNEL find_missing(const Column* columns, i64 n_features, i64 n_rows, int* found) {
  i64 thread = thread_in_grid(), per_feature = (i64)gridDim.x * blockDim.x / n_features;
  if (thread >= per_feature * n_features) return;
  bool is_by_rows = columns->stride > (i64)sizeof(double), any = false;
  i64 feature = is_by_rows ? thread % n_features : thread / per_feature;
  Column column = columns[feature];
  for (i64 row = is_by_rows ? thread / n_features : thread % per_feature; row < n_rows; row += per_feature)
    any |= key_at(column, row) == MISSING_KEY;
  if (any) atomicOr(found + feature, 1);
}

// `values` is (listed rows, features). Without a list, the first rows are read.
KERNEL read_rows(const Column* columns, i64 n_features, const int* rows, i64 n_listed, double* values) {
  i64 i = thread_in_grid(), listed = i / n_features;
  if (listed < n_listed) values[i] = value_of(key_at(columns[i % n_features], rows ? rows[listed] : listed));
}

// CRC-32 computes modulo a polynomial over two elements. The highest bit stands for 1, the next for x.
constexpr u32 POLYNOMIAL = 0xEDB88320u, ONE = 0x80000000u;

INLINE u32 times_x(u32 factor) { return factor >> 1 ^ (factor & 1 ? POLYNOMIAL : 0); }

INLINE u32 product(u32 first, u32 second) {
  u32 result = 0;
  for (; first; first <<= 1, second = times_x(second)) result ^= first & ONE ? second : 0;
  return result;
}

// A CRC is linear: each thread takes `stretch` words, and moves their remainder past those that
// follow. `remainder` starts as 0.
KERNEL find_remainder(const u32* words, i64 n_words, i64 stretch, i64 start, u32* remainder) {
  i64 first = lesser(thread_in_grid() * stretch, n_words), end = lesser(first + stretch, n_words);
  u32 own = thread_in_grid() ? 0 : (u32)start;
  for (i64 i = first; i < end; ++i) {
    own ^= words[i];
    for (int bit = 0; bit < 32; ++bit) own = times_x(own);
  }
  u32 power = POLYNOMIAL;  // x to the bits of a word
  for (i64 n_after = n_words - end; n_after; n_after >>= 1, power = product(power, power))
    if (n_after & 1) own = product(own, power);
  own = warp_reduce(own, [](u32 a, u32 b) { return a ^ b; });
  if (own_lane() == 0) atomicXor(remainder, own);
}
