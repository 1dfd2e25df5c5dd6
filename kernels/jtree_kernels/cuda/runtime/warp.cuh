// What the lanes of a warp do together. All of them must make each of these calls.
#include "runtime/basics.cuh"

constexpr u32 ALL_LANES = 0xFFFFFFFFu;

INLINE int own_lane() { return threadIdx.x % WARP; }
INLINE int own_warp() { return threadIdx.x / WARP; }
INLINE int warps_in_block() { return blockDim.x / WARP; }

// How many of a ballot's votes come from the lanes before this one, and from those and this one.
// Shifts, since a mask would be one more value to keep in a register.
INLINE int votes_before(u32 ballot) { return __popc((u32)((u64)ballot << 32 >> own_lane())); }
INLINE int votes_through(u32 ballot) { return __popc(ballot << (WARP - 1 - own_lane())); }

template <class T, class Combine> INLINE T warp_reduce(T value, Combine combine) {
  for (int distance = WARP / 2; distance; distance >>= 1)
    value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
  return value;
}

template <class T> INLINE T warp_sum(T value) { return warp_reduce(value, [](T a, T b) { return a + b; }); }
template <class T> INLINE T warp_max(T value) { return warp_reduce(value, [](T a, T b) { return greater(a, b); }); }

template <class T> INLINE T warp_running_sum(T value) {
  for (u32 distance = 1; distance < WARP; distance <<= 1) {
    T lower = __shfl_up_sync(ALL_LANES, value, distance);
    if (own_lane() >= distance) value += lower;
  }
  return value;
}

template <class T> INLINE T last_lanes(T value) { return __shfl_sync(ALL_LANES, value, WARP - 1); }
