// What the threads of a team do together. Every one of them must make each of these calls. The team
// is the block, which is a whole number of warps, unless the call names another.
#include "runtime/warp.cuh"

struct Block {
  static INLINE int rank() { return threadIdx.x; }
  static INLINE int size() { return blockDim.x; }
  static INLINE void sync() { __syncthreads(); }
};

struct Warp {
  static INLINE int rank() { return own_lane(); }
  static INLINE int size() { return WARP; }
  static INLINE void sync() { __syncwarp(); }
};

struct Thread {
  static INLINE int rank() { return 0; }
  static INLINE int size() { return 1; }
  static INLINE void sync() {}
};

template <class Team> constexpr bool is_thread = false;
template <> constexpr bool is_thread<Thread> = true;

template <class Team, class T, class Combine> INLINE T team_reduce(T value, Combine combine) {
  if (is_thread<Team>) return value;
  value = warp_reduce(value, combine);
  if (Team::size() == WARP) return value;
  T* of_warps = (T*)shared_memory;
  if (own_lane() == 0) of_warps[own_warp()] = value;
  __syncthreads();
  value = of_warps[0];
  ROLLED for (int warp = 1; warp < warps_in_block(); ++warp) value = combine(value, of_warps[warp]);
  __syncthreads();
  return value;
}

template <class Team = Block> INLINE i64 team_sum(i64 value) {
  return team_reduce<Team>(value, [](i64 a, i64 b) { return a + b; });
}
template <class Team = Block> INLINE i64 team_max(i64 value) { return team_reduce<Team>(value, [](i64 a, i64 b) { return greater(a, b); }); }
template <class Team = Block> INLINE i64 team_min(i64 value) { return team_reduce<Team>(value, [](i64 a, i64 b) { return lesser(a, b); }); }
template <class Team = Block> INLINE float team_top(float value) { return team_reduce<Team>(value, [](float a, float b) { return fmaxf(a, b); }); }

// Thread 0's value.
INLINE i64 team_broadcast(i64 value) { return team_sum(threadIdx.x == 0 ? value : 0); }

// The sum of the `part`s of the threads before this one. All of them are added to `total`.
template <class Team = Block> INLINE int team_sum_before(int part, int& total) {
  int through = warp_running_sum(part), before = total + through - part;
  if (Team::size() == WARP) {
    total += last_lanes(through);
    Team::sync();
    return before;
  }
  if (own_lane() == WARP - 1) shared_memory[own_warp()] = through;
  __syncthreads();
  ROLLED for (int warp = 0; warp < warps_in_block(); ++warp) {
    if (warp == own_warp()) before = total + through - part;
    total += (int)shared_memory[warp];
  }
  __syncthreads();
  return before;
}

// Calls `visit(i, n)` for each i below `count`, where n of 0 to i pass `test`. Returns how many do.
template <class Team = Block, class Test, class Visit> INLINE int team_enumerate(int count, Test test, Visit visit) {
  int total = 0;
  for (int first = 0; first < count; first += Team::size()) {
    int i = first + Team::rank(), passes = i < count && test(i), before = team_sum_before<Team>(passes, total);
    if (i < count) visit(i, before + passes);
  }
  return total;
}

// Turns the first `length` numbers of each column into running sums, a warp to a column.
template <class Team = Block> INLINE void accumulate_columns(i64* columns, i64 n_columns, i64 stride, int length) {
  Team::sync();  // the columns are complete
  for (int column = Team::rank() / WARP; column < n_columns; column += Team::size() / WARP) {
    i64 *numbers = columns + column * stride, carried = 0, ahead = own_lane() < length ? numbers[own_lane()] : 0;
    ROLLED for (int first = 0; first < length; first += WARP) {
      int i = first + own_lane();
      i64 own = ahead;
      ahead = i + WARP < length ? numbers[i + WARP] : 0;  // asked for a turn early
      i64 through = carried + warp_running_sum(own);
      if (i < length) numbers[i] = through;
      carried = last_lanes(through);
    }
  }
  Team::sync();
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

INLINE void add_in_halves(i64* total, i64 amount) { add_with_carry((u32*)total, (u32*)total + 1, amount); }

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
