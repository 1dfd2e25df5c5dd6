// Checks every access that a kernel makes to device or shared memory: that it is aligned, stays
// inside its allocation, and races with no other thread's. Part of scheduler.cpp.
//
// Kernels are compiled with -fsanitize=thread, which calls the __tsan functions below on each load
// and store. The sanitizer's own library is not linked.
#pragma once
#include <algorithm>
#include <unordered_map>

#include "cuda_on_cpu.h"

typedef unsigned long long Address;

[[noreturn]] void fail(const char* why);
unsigned barriers_passed(), warp_barriers_passed();

namespace accesses {

constexpr Address GUARD_BYTES = 256, MOST_SHARED = 256 * 1024;

struct Extent {
  Address start, end, was_read, was_written;
};

// Who last touched a word in one way: by reading, by writing or by an atomic.
struct Toucher {
  long long block = -1;
  unsigned thread, barriers, warp_barriers;
  bool several_threads, several_warps, several_blocks;

  bool is_since_barrier() const { return block == blockIdx.x && barriers == barriers_passed(); }
  bool is_of_another_warp() const { return is_since_barrier() && (several_warps || thread / 32 != threadIdx.x / 32); }

  // Only `__syncwarp` orders the lanes of a warp: a shuffle or a ballot promises nothing of memory.
  bool is_concurrent_here() const {
    return is_of_another_warp() || (is_since_barrier() && warp_barriers == warp_barriers_passed() &&
                                    (several_threads || thread != threadIdx.x));
  }

  // Nothing orders two blocks, but each has its own shared memory.
  bool is_concurrent_elsewhere(bool is_shared) const {
    return !is_shared && block >= 0 && (several_blocks || block != blockIdx.x);
  }

  bool is_concurrent(bool is_shared) const { return is_concurrent_here() || is_concurrent_elsewhere(is_shared); }

  void become(bool is_shared) {
    *this = {blockIdx.x, threadIdx.x, barriers_passed(), warp_barriers_passed(),
             is_concurrent_here(), is_of_another_warp(), is_concurrent_elsewhere(is_shared)};
  }
};

struct History {
  Toucher reader, writer, atomic;
};

Extent *allocations, *allocations_end;  // in ascending order
Extent shared;
bool finds_races;
Address atomic_target;  // the load and store that follow belong to an atomic
std::unordered_map<Address, History> histories;

inline void check_for_races(Address word, bool is_shared, bool writes, bool is_atomic) {
  History& history = histories[word];
  if (is_shared && !writes && history.writer.block != blockIdx.x) fail("shared memory was read before it was written");
  if (history.writer.is_concurrent(is_shared) || (!is_atomic && history.atomic.is_concurrent(is_shared)) ||
      (writes && history.reader.is_concurrent(is_shared)))
    fail("two threads race for a word");
  (is_atomic ? history.atomic : writes ? history.writer : history.reader).become(is_shared);
}

inline void check(Address address, Address size, Address alignment, bool writes) {
  bool is_atomic = address == atomic_target, is_shared = address - shared.start < MOST_SHARED;
  if (is_atomic && writes) atomic_target = 0;
  Extent* own = &shared;
  if (!is_shared) {
    own = std::partition_point(allocations, allocations_end, [&](Extent e) { return e.end + GUARD_BYTES <= address; });
    if (own == allocations_end || address < own->start - GUARD_BYTES) return;  // a thread's own
  }
  if (address < own->start || address + size > own->end)
    fail(is_shared ? "an access lies past its shared memory" : "an access lies outside an allocation");
  if (address % alignment) fail("an access is misaligned");
  (writes ? own->was_written : own->was_read) = true;
  for (Address word = address; finds_races && word < address + size; word += 4) check_for_races(word, is_shared, writes, is_atomic);
}

}  // namespace accesses

void emulated_atomic(const void* address) { accesses::atomic_target = (Address)address; }

void emulated_vector(const void* address, unsigned size) {
  if ((Address)address % size) fail("a vector load is misaligned");
}

#define HOOKS(size, alignment)                                                                       \
  extern "C" void __tsan_read##size(Address address) { accesses::check(address, size, alignment, false); } \
  extern "C" void __tsan_write##size(Address address) { accesses::check(address, size, alignment, true); }
HOOKS(1, 1) HOOKS(2, 2) HOOKS(4, 4) HOOKS(8, 8) HOOKS(16, 1)
extern "C" void __tsan_read_range(Address address, Address size) { accesses::check(address, size, 1, false); }
extern "C" void __tsan_write_range(Address address, Address size) { accesses::check(address, size, 1, true); }
extern "C" void __tsan_init() {}
