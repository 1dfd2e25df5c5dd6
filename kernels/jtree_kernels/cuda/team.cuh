// What the threads of a block do together. Every thread of the block must make each of these
// calls, and a block is a whole number of warps.
#include "arguments.cuh"

#define INLINE __device__ __forceinline__
#define KERNEL extern "C" __global__ void __launch_bounds__(MAX_THREADS)
// For blocks that hold so much shared memory that few fit a multiprocessor.
#define WIDE_KERNEL extern "C" __global__ void __launch_bounds__(MAX_WIDE_THREADS)

constexpr i64 HIGHEST = 0x7FFFFFFFFFFFFFFFll, LOWEST = -HIGHEST - 1;
constexpr u32 ALL_LANES = 0xFFFFFFFFu;

// The first TEAM_WORDS belong to the functions here.
extern __shared__ i64 shared_memory[];

INLINE i64* shared_words() { return shared_memory + TEAM_WORDS; }

INLINE i64* scratch_of(const Scratch& scratch) {
  return scratch.spill ? scratch.spill + blockIdx.x * scratch.words : shared_words();
}

INLINE i64 thread_in_grid() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }

// As on the CPU, a NaN first gives the second.
template <class T> INLINE T lesser(T first, T second) { return first < second ? first : second; }
template <class T> INLINE T greater(T first, T second) { return first > second ? first : second; }

INLINE i64 atomic_add(i64* target, i64 amount) { return (i64)atomicAdd((u64*)target, (u64)amount); }

template <class Combine> INLINE i64 team_reduce(i64 value, Combine combine) {
  for (int distance = 16; distance; distance >>= 1)
    value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
  if (blockDim.x == 32) return value;
  if (threadIdx.x % 32 == 0) shared_memory[threadIdx.x / 32] = value;
  __syncthreads();
  value = shared_memory[0];
  for (u32 warp = 1; warp < blockDim.x / 32; ++warp) value = combine(value, shared_memory[warp]);
  __syncthreads();
  return value;
}

INLINE i64 team_sum(i64 value) { return team_reduce(value, [](i64 a, i64 b) { return a + b; }); }
INLINE i64 team_max(i64 value) { return team_reduce(value, [](i64 a, i64 b) { return greater(a, b); }); }
INLINE i64 team_min(i64 value) { return team_reduce(value, [](i64 a, i64 b) { return lesser(a, b); }); }

// Thread 0's value.
INLINE i64 team_broadcast(i64 value) { return team_sum(threadIdx.x == 0 ? value : 0); }

INLINE i64 warp_running_sum(i64 value) {
  for (u32 distance = 1; distance < 32; distance <<= 1) {
    i64 lower = __shfl_up_sync(ALL_LANES, value, distance);
    if (threadIdx.x % 32 >= distance) value += lower;
  }
  return value;
}

// Calls `visit(i, n)` for each i below `count`, where n of 0 to i pass `test`. Returns how many do.
template <class Test, class Visit> INLINE int team_enumerate(int count, Test test, Visit visit) {
  int total = 0;
  for (int first = 0; first < count; first += blockDim.x) {
    int i = first + threadIdx.x;
    i64 through = warp_running_sum(i < count && test(i));
    if (threadIdx.x % 32 == 31) shared_memory[threadIdx.x / 32] = through;
    __syncthreads();
    for (u32 warp = 0; warp < blockDim.x / 32; ++warp) {
      if (warp == threadIdx.x / 32) through += total;
      total += (int)shared_memory[warp];
    }
    __syncthreads();
    if (i < count) visit(i, (int)through);
  }
  return total;
}

// Turns the first `length` numbers of each column into running sums, a warp to a column.
INLINE void accumulate_columns(i64* columns, i64 n_columns, i64 stride, int length) {
  __syncthreads();  // the columns are complete
  for (i64 column = threadIdx.x / 32; column < n_columns; column += blockDim.x / 32) {
    i64 *numbers = columns + column * stride, carried = 0;
    for (int first = 0; first < length; first += 32) {
      int i = first + threadIdx.x % 32;
      i64 through = carried + warp_running_sum(i < length ? numbers[i] : 0);
      if (i < length) numbers[i] = through;
      carried = __shfl_sync(ALL_LANES, through, 31);
    }
  }
  __syncthreads();
}

// Steps of the bitonic merge of sorted stretches of length `half`, from `stride` down to `last`.
// Every comparison puts the lesser first, so the positions from `n` on, as if they held the
// greatest key, can be left out.
INLINE void merge_steps(i64* keys, int* ids, u32 n, u32 half, u32 stride, u32 last) {
  for (; stride >= last; stride >>= 1) {
    for (u32 t = threadIdx.x, i; (i = 2 * t - (t & (stride - 1))) < n; t += blockDim.x) {
      u32 j = stride == half ? i ^ (2 * half - 1) : i + stride;
      if (j >= n) continue;
      i64 first = keys[i], second = keys[j];
      if (first < second) continue;
      int first_id = ids[i], second_id = ids[j];
      if (first == second && first_id < second_id) continue;
      keys[i] = second, keys[j] = first;
      ids[i] = second_id, ids[j] = first_id;
    }
    __syncthreads();
  }
}

// Sorts by key, then by id.
INLINE void team_sort(i64* keys, int* ids, u32 n) {
  __syncthreads();  // the keys are complete
  for (u32 half = 1; half < n; half <<= 1) merge_steps(keys, ids, n, half, half, 1);
}

INLINE i64 run_words(i64 capacity) { return capacity + (capacity + 1) / 2; }

// The same for keys in global memory. Steps that stay within a tile, whose size is a power of two,
// are taken in `run_words(tile)` of faster `space`.
INLINE void team_sort_in_tiles(i64* keys, int* ids, u32 n, i64* space, u32 tile) {
  int* tile_ids = (int*)(space + tile);
  __syncthreads();  // the keys are complete, and `space` is free
  for (u32 half = tile / 2; half < greater(n, tile); half <<= 1) {
    merge_steps(keys, ids, n, half, half, tile);
    for (u32 first = 0; first < n; first += tile) {
      u32 count = lesser(tile, n - first);
      for (u32 i = threadIdx.x; i < count; i += blockDim.x) space[i] = keys[first + i], tile_ids[i] = ids[first + i];
      __syncthreads();
      for (u32 inner = half < tile ? 1 : half; inner <= half && (inner < count || half >= tile); inner <<= 1)
        merge_steps(space, tile_ids, count, inner, lesser(inner, tile / 2), 1);
      for (u32 i = threadIdx.x; i < count; i += blockDim.x) keys[first + i] = space[i], ids[first + i] = tile_ids[i];
    }
    __syncthreads();
  }
}

// How many of `key_at(0)` to `key_at(n - 1)`, which ascend, are below `key`.
template <class KeyAt> INLINE int count_below(KeyAt key_at, int n, i64 key) {
  int low = 0;
  while (low < n) {
    int middle = low + (n - low) / 2;
    if (key_at(middle) < key) low = middle + 1;
    else n = middle;
  }
  return low;
}

// Shared memory has no native 64-bit add. Two 32-bit ones with a carry beat the emulated one.
INLINE void add_in_halves(u32* low, u32* high, i64 amount) {
  u32 part = (u32)amount, before = atomicAdd(low, part);
  u32 rest = (u32)((u64)amount >> 32) + (before + part < before);
  if (rest) atomicAdd(high, rest);
}

// Adds to a few global counters that many entries hit, through shared memory if they fit.
struct Counters {
  i64* target;
  i64 n;

  INLINE u32* halves() const { return (u32*)shared_words(); }

  INLINE void open() const {
    if (n > SHARED_COUNTERS) return;
    for (int i = threadIdx.x; i < 2 * n; i += blockDim.x) halves()[i] = 0;
    __syncthreads();
  }

  INLINE void add(i64 i, i64 amount) const {
    if (n > SHARED_COUNTERS) atomic_add(target + i, amount);
    else add_in_halves(halves() + i, halves() + n + i, amount);
  }

  INLINE void close() const {
    if (n > SHARED_COUNTERS) return;
    __syncthreads();
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
      i64 total = (i64)((u64)halves()[n + i] << 32 | halves()[i]);
      if (total) atomic_add(target + i, total);
    }
  }
};

INLINE Piece piece_at(const Nodes& nodes, i64 index) {
  if (nodes.pieces) return nodes.pieces[index];
  return Piece{index, nodes.open[index].start, nodes.open[index].end};
}

// What to add to a position to find the entry in a node's half.
INLINE i64 half_of(const Entries& entries, i64 depth) { return (depth & 1) * entries.half_size; }
