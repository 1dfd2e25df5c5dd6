// What every kernel uses: declarations, its working space, and a few small functions.
#include "arguments.cuh"

#define INLINE __device__ __forceinline__
#define KERNEL extern "C" __global__ void __launch_bounds__(MAX_THREADS)
// Lets a kernel have 128 registers. Left to itself, the assembler may spill so that more blocks fit.
#define HEAVY_KERNEL extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1)
// For blocks that hold so much shared memory that few fit a multiprocessor.
#define WIDE_KERNEL extern "C" __global__ void __launch_bounds__(MAX_WIDE_THREADS, 1)
#define UNROLLED _Pragma("unroll")
// For a loop of few turns, which would take more registers than it saves steps if it were unrolled.
#define ROLLED _Pragma("unroll 1")

constexpr i64 HIGHEST = 0x7FFFFFFFFFFFFFFFll, LOWEST = -HIGHEST - 1;

// The first TEAM_WORDS belong to the functions of team.cuh.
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

INLINE int bit_length(u64 number) { return 64 - __clzll((i64)number); }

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
