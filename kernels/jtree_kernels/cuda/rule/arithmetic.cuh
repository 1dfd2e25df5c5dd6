// A tree must have the CPU's bits, so throughout rule/ and search/ the order of every floating-point
// operation is that of the CPU's function of the same name, whose comments give the reasons.
#include "runtime/keys.cuh"

INLINE i64 nearest(double number) { return __double2ll_rn(number); }
INLINE double power_of_two(int exponent) { return __longlong_as_double((i64)(1023 + exponent) << 52); }
INLINE double infinity() { return __longlong_as_double(INFINITE_KEY); }

INLINE double power_above(double number) {
  return __longlong_as_double(((__double_as_longlong(greater(number, TINY)) >> 52) + 1) << 52);
}

INLINE double inverse_power(double power) { return __longlong_as_double((2046ll << 52) - __double_as_longlong(power)); }

// The quotient, bit for bit. Scales are powers of two, and for those a product will do, which is
// several times cheaper.
INLINE double over(double number, double divisor) {
  u64 bits = __double_as_longlong(divisor);
  if (bits << 12 || (bits >> 52) - 1 >= 2045) return number / divisor;
  return number * inverse_power(divisor);
}

INLINE double log_ratio(double top, double bottom, double difference) {
  i64 bits = __double_as_longlong(top / bottom);
  i64 exponent = (i64)((u64)bits - 0x3FE6A09E667F3BCDull) >> 52;
  double mantissa = __longlong_as_double((i64)((u64)bits - ((u64)exponent << 52)));
  bool near = exponent == 0;
  double s = (near ? difference : mantissa - 1.0) / (near ? top + bottom : mantissa + 1.0);
  double t = s * s, u = t * t;
  double even = 1.0 + u * (1.0 / 5 + u * (1.0 / 9 + u * (1.0 / 13 + u * (1.0 / 17))));
  double odd = 1.0 / 3 + u * (1.0 / 7 + u * (1.0 / 11 + u * (1.0 / 15 + u * (1.0 / 19))));
  return (double)exponent * LOG_2 + 2.0 * s * (even + t * odd);
}

INLINE double information(double part, double rest) {
  return part > 0 ? part * log_ratio(part + rest, part, rest) : 0.0;
}
