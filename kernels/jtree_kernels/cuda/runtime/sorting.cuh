// A team sorts keys and their ids. Every thread must make each of these calls.
#include "runtime/team.cuh"

// Steps of the bitonic merge of sorted stretches of length `half`, from `stride` down to `last`.
// Every comparison puts the lesser first, so the positions from `n` on, as if they held the
// greatest key, can be left out.
template <class Team = Block, class Id> INLINE void merge_steps(i64* keys, Id* ids, u32 n, u32 half, u32 stride, u32 last) {
  for (; stride >= last; stride >>= 1) {
    for (u32 t = Team::rank(), i; (i = 2 * t - (t & (stride - 1))) < n; t += Team::size()) {
      u32 j = stride == half ? i ^ (2 * half - 1) : i + stride;
      if (j >= n) continue;
      i64 first = keys[i], second = keys[j];
      if (first < second) continue;
      Id first_id = ids[i], second_id = ids[j];
      if (first == second && first_id < second_id) continue;
      keys[i] = second, keys[j] = first;
      ids[i] = second_id, ids[j] = first_id;
    }
    Team::sync();
  }
}

// Sorts by key, then by id.
template <class Team = Block, class Id> INLINE void team_sort(i64* keys, Id* ids, u32 n) {
  Team::sync();  // the keys are complete
  for (u32 half = 1; half < n; half <<= 1) merge_steps<Team>(keys, ids, n, half, half, 1);
}

INLINE i64 run_words(i64 capacity) { return capacity + (capacity + 1) / 2; }

// The same for a block, and keys in global memory. Steps that stay within a tile, whose size is a power of two,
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
