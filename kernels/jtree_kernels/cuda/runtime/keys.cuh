// A key is the bits of a float64 as an integer that compares as the value does. Only integer
// instructions make one, since CuPy has denormal float32s flushed to zero and workstation cards are
// slow at float64.
#include "runtime/basics.cuh"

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

// Keys as unsigned words, so that `atomicMax` on zeroed memory finds the greatest. The least key is
// found as the greatest complement.
INLINE u64 word_of(i64 key) { return (u64)key ^ (u64)LOWEST; }
INLINE i64 key_of_word(u64 word) { return (i64)(word ^ (u64)LOWEST); }
