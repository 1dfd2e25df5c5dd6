// Runs a grid on one CPU thread, with a fiber for each CUDA thread.
//
// Blocks run one at a time in a shuffled order. Within a block, a warp picked at random runs until
// all its lanes wait at a barrier or have returned, and its lanes take their turns in a shuffled
// order too. So a missing barrier lets one thread see what another has not yet written.
#undef _FORTIFY_SOURCE  // its longjmp refuses to change stacks
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "accesses.h"

constexpr unsigned MAX_BLOCK = 1024, STACK_BYTES = 1 << 16;
constexpr unsigned char POISON = 0xA5;

Dimension threadIdx, blockIdx, blockDim, gridDim;
long long shared_memory[accesses::MOST_SHARED / 8];

namespace {

enum State { READY, AT_SHUFFLE, AT_BALLOT, AT_WARP_BARRIER, AT_BARRIER, RETURNED };

struct Fiber {
  jmp_buf context;
  char* stack;
  bool is_started;
  State state;
  int site;
  unsigned source_lane;
  long long offered, received;
} fibers[MAX_BLOCK];

jmp_buf scheduler;
std::minstd_rand generator;
const EmulatedKernel* kernel;
char* arguments;
const char* fault;
unsigned n_barriers;  // that the block has passed
unsigned n_warp_barriers;  // that any warp has; none runs while another is between two barriers

void pause(State state, int site) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.state = state, fiber.site = site;
  if (!_setjmp(fiber.context)) _longjmp(scheduler, 1);
}

// Fibers are kept between launches: swapcontext makes a system call, and longjmp none.
void run_kernels() {
  for (;;) {
    kernel->call(arguments);
    pause(RETURNED, 0);
  }
}

__attribute__((noinline)) void resume(unsigned thread) {
  threadIdx.x = thread;
  if (_setjmp(scheduler)) return;
  Fiber& fiber = fibers[threadIdx.x];
  if (fiber.is_started) _longjmp(fiber.context, 1);
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack.ss_sp = fiber.stack = fiber.stack ? fiber.stack : (char*)malloc(STACK_BYTES);
  start.uc_stack.ss_size = STACK_BYTES;
  makecontext(&start, run_kernels, 0);
  fiber.is_started = true;
  setcontext(&start);
}

bool are_together(const Fiber* first, unsigned n) {
  return std::all_of(first, first + n, [&](const Fiber& other) {
    return other.state == first->state && other.site == first->site;
  });
}

void run_warp(unsigned warp) {
  Fiber* lanes = fibers + 32 * warp;
  for (;;) {
    unsigned bits = generator() >> 8, start = bits % 32, step = bits / 32 | 1;
    for (unsigned turn = 0; turn < 32 && !fault; ++turn) resume(32 * warp + (start + turn * step) % 32);
    if (!fault && !are_together(lanes, 32)) fault = "the lanes of a warp wait in different places, or some have returned";
    if (fault || lanes->state >= AT_BARRIER) return;
    n_warp_barriers += lanes->state == AT_WARP_BARRIER;
    long long votes = 0;
    for (unsigned lane = 0; lane < 32; ++lane) votes |= (lanes[lane].offered & 1) << lane;
    for (unsigned lane = 0; lane < 32; ++lane)
      lanes[lane].received = lanes->state == AT_BALLOT ? votes : lanes[lanes[lane].source_lane].offered;
  }
}

void run_block(std::vector<unsigned>& warps) {
  do {
    ++n_barriers;
    std::shuffle(warps.begin(), warps.end(), generator);
    for (unsigned warp : warps)
      if (!fault) run_warp(warp);
    if (!fault && !are_together(fibers, blockDim.x)) fault = "not every thread of a block reached the same barrier";
  } while (!fault && fibers[0].state == AT_BARRIER);
}

}  // namespace

unsigned barriers_passed() { return n_barriers; }
unsigned warp_barriers_passed() { return n_warp_barriers; }

void fail(const char* why) {
  fault = why;
  _longjmp(scheduler, 1);
}

void emulated_barrier(int site) { pause(AT_BARRIER, site); }

void emulated_warp_barrier(int site) { pause(AT_WARP_BARRIER, site); }

static long long exchange(State state, unsigned mask, long long value, unsigned source_lane, int site) {
  if (mask != 0xFFFFFFFFu) fail("a shuffle or a ballot names only some lanes");
  Fiber& fiber = fibers[threadIdx.x];
  fiber.offered = value, fiber.source_lane = source_lane % 32;
  pause(state, site);
  return fiber.received;
}

long long emulated_shuffle(unsigned mask, long long value, unsigned source_lane, int site) {
  return exchange(AT_SHUFFLE, mask, value, source_lane, site);
}

unsigned emulated_ballot(unsigned mask, bool vote, int site) { return exchange(AT_BALLOT, mask, vote, 0, site); }

extern "C" void seed_scheduler(unsigned seed) { generator.seed(seed); }

// Returns what went wrong, or null.
extern "C" const char* launch(const EmulatedKernel* which, char* packed, unsigned grid, unsigned block,
                              unsigned shared_bytes, accesses::Extent* allocations,
                              unsigned n_allocations, bool finds_races) {
  kernel = which, arguments = packed, gridDim.x = grid, blockDim.x = block, fault = nullptr;
  accesses::allocations = allocations, accesses::allocations_end = allocations + n_allocations;
  accesses::shared = {(Address)shared_memory, (Address)shared_memory + shared_bytes};
  accesses::finds_races = finds_races, accesses::histories = decltype(accesses::histories)();
  std::vector<unsigned> blocks(grid), warps(block / 32);
  std::iota(blocks.begin(), blocks.end(), 0), std::iota(warps.begin(), warps.end(), 0);
  std::shuffle(blocks.begin(), blocks.end(), generator);
  for (unsigned index : blocks) {
    blockIdx.x = index;
    memset(shared_memory, POISON, shared_bytes);
    run_block(warps);
    if (fault) break;
  }
  if (fault)
    for (Fiber& fiber : fibers) fiber.is_started = false;  // they may be in mid-kernel
  return fault;
}
