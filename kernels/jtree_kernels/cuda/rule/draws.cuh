// Random draws, keyed by seed and node so that the order of work does not matter.
#include "runtime/basics.cuh"

INLINE u64 draw(i64 seed, int stream, i64 index) {
  u64 bits = (u64)seed + (u64)(4 * index + stream + 1) * 0x9E3779B97F4A7C15ull;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ull;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBull;
  return bits ^ (bits >> 31);
}

INLINE double draw_fraction(i64 seed, int stream, i64 index) { return (double)(i64)(draw(seed, stream, index) >> 11) * 0x1p-53; }

// What the shuffle leaves at `position`, found by following its swaps backwards.
INLINE i64 drawn_feature(i64 seed, i64 n_features, i64 position) {
  i64 origin = position;
  for (i64 step = position; step >= 0; --step) {
    i64 other = step + ((i64)(draw(seed, FEATURES, step) >> 32) * (n_features - step) >> 32);
    origin = origin == step ? other : origin == other ? step : origin;
  }
  return origin;
}
