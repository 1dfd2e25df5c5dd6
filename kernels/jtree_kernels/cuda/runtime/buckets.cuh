// Spreading keys over buckets in their order, by integer arithmetic alone.
#include "runtime/keys.cuh"

struct Buckets {
  // Keys are spaced as logarithms, so around zero nearly all buckets would go to magnitudes that no
  // value has. Those so many octaves below the greatest share zero's bucket.
  static constexpr i64 OCTAVES = 12;

  i64 faint;
  u64 origin;
  int shift;

  // At most 2^`bits` of them, for the keys from `low` to `high`.
  INLINE Buckets(i64 low, i64 high, int bits) {
    faint = low <= 0 && high >= 0 ? greater(greater(~low, high) - (OCTAVES << 52), 0ll) : 0;
    origin = squeezed(low);
    shift = greater(bit_length(squeezed(high) - origin) - bits, 0);
  }

  INLINE u64 squeezed(i64 key) const { return key < 0 ? lesser(key + faint, 0ll) : greater(key - faint, 0ll); }
  INLINE int of(i64 key) const { return (int)((squeezed(key) - origin) >> shift); }
};
