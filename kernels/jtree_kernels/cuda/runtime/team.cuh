// What the threads of a block do together. Every thread of the block must make each of these
// calls, and a block is a whole number of warps.
#include "runtime/warp.cuh"

template <class Combine> INLINE i64 team_reduce(i64 value, Combine combine) {
  value = warp_reduce(value, combine);
  if (blockDim.x == WARP) return value;
  if (threadIdx.x % WARP == 0) shared_memory[threadIdx.x / WARP] = value;
  __syncthreads();
  value = shared_memory[0];
  for (u32 warp = 1; warp < blockDim.x / WARP; ++warp) value = combine(value, shared_memory[warp]);
  __syncthreads();
  return value;
}

INLINE i64 team_sum(i64 value) { return team_reduce(value, [](i64 a, i64 b) { return a + b; }); }
INLINE i64 team_max(i64 value) { return team_reduce(value, [](i64 a, i64 b) { return greater(a, b); }); }
INLINE i64 team_min(i64 value) { return team_reduce(value, [](i64 a, i64 b) { return lesser(a, b); }); }

// Thread 0's value.
INLINE i64 team_broadcast(i64 value) { return team_sum(threadIdx.x == 0 ? value : 0); }

// The sum of the `part`s of the threads before this one. All of them are added to `total`.
INLINE int team_sum_before(int part, int& total) {
  int through = warp_running_sum(part), before = 0;
  if (own_lane() == WARP - 1) shared_memory[own_warp()] = through;
  __syncthreads();
  for (int warp = 0; warp < warps_in_block(); ++warp) {
    if (warp == own_warp()) before = total + through - part;
    total += (int)shared_memory[warp];
  }
  __syncthreads();
  return before;
}

// Calls `visit(i, n)` for each i below `count`, where n of 0 to i pass `test`. Returns how many do.
template <class Test, class Visit> INLINE int team_enumerate(int count, Test test, Visit visit) {
  int total = 0;
  for (int first = 0; first < count; first += blockDim.x) {
    int i = first + threadIdx.x, passes = i < count && test(i), before = team_sum_before(passes, total);
    if (i < count) visit(i, before + passes);
  }
  return total;
}

// Turns the first `length` numbers of each column into running sums, a warp to a column.
INLINE void accumulate_columns(i64* columns, i64 n_columns, i64 stride, int length) {
  __syncthreads();  // the columns are complete
  for (i64 column = threadIdx.x / WARP; column < n_columns; column += blockDim.x / WARP) {
    i64 *numbers = columns + column * stride, carried = 0;
    for (int first = 0; first < length; first += WARP) {
      int i = first + threadIdx.x % WARP;
      i64 through = carried + warp_running_sum(i < length ? numbers[i] : 0);
      if (i < length) numbers[i] = through;
      carried = last_lanes(through);
    }
  }
  __syncthreads();
}

INLINE void add_team_sum(i64* total, i64 part) {
  part = team_sum(part);
  if (threadIdx.x == 0 && part) atomic_add(total, part);
}

// Shared memory has no native 64-bit add. Two 32-bit ones with a carry beat the emulated one.
INLINE void add_with_carry(u32* low, u32* high, i64 amount) {
  u32 part = (u32)amount, before = part ? atomicAdd(low, part) : 0;  // a bootstrap's weights have no low bits
  u32 rest = (u32)((u64)amount >> 32) + (before + part < before);
  if (rest) atomicAdd(high, rest);
}

// Adds to a few global counters that many entries hit, through shared memory if they fit.
struct Counters {
  i64* target;
  i64 n;

  INLINE u32* ints() const { return (u32*)shared_words(); }

  INLINE void open() const {
    if (n > SHARED_COUNTERS) return;
    for (int i = threadIdx.x; i < 2 * n; i += blockDim.x) ints()[i] = 0;
    __syncthreads();
  }

  INLINE void add(i64 i, i64 amount) const {
    if (n > SHARED_COUNTERS) atomic_add(target + i, amount);
    else add_with_carry(ints() + i, ints() + n + i, amount);
  }

  INLINE void close() const {
    if (n > SHARED_COUNTERS) return;
    __syncthreads();
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
      i64 total = (i64)((u64)ints()[n + i] << 32 | ints()[i]);
      if (total) atomic_add(target + i, total);
    }
  }
};
