// What a kernel's source expects of CUDA. It includes nothing, so that each file compiles quickly.
#pragma once

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(threads)

struct Dimension {
  unsigned x;
};
extern Dimension threadIdx, blockIdx, blockDim, gridDim;

// In scheduler.cpp. A `site` names the place in the source, where all threads must be.
void emulated_barrier(int site);
long long emulated_shuffle(unsigned mask, long long value, unsigned source_lane, int site);
void emulated_atomic(const void* address);

#define __syncthreads() emulated_barrier(__COUNTER__)
#define LANE (threadIdx.x % 32)
#define __shfl_sync(mask, value, lane) emulated_shuffle(mask, value, lane, __COUNTER__)
#define __shfl_xor_sync(mask, value, bits) emulated_shuffle(mask, value, LANE ^ (bits), __COUNTER__)
#define __shfl_up_sync(mask, value, distance) \
  emulated_shuffle(mask, value, LANE >= (distance) ? LANE - (distance) : LANE, __COUNTER__)

// Only the overloads that CUDA has.
#define ATOMIC(name, T, result)           \
  inline T name(T* address, T value) {    \
    emulated_atomic(address);             \
    T old = *address;                     \
    *address = result;                    \
    return old;                           \
  }
ATOMIC(atomicAdd, int, old + value)
ATOMIC(atomicAdd, unsigned, old + value)
ATOMIC(atomicAdd, unsigned long long, old + value)
ATOMIC(atomicOr, int, old | value)
ATOMIC(atomicOr, unsigned, old | value)
ATOMIC(atomicMax, long long, old > value ? old : value)
ATOMIC(atomicMax, unsigned long long, old > value ? old : value)
ATOMIC(atomicMin, long long, old < value ? old : value)

inline long long __double_as_longlong(double number) { return __builtin_bit_cast(long long, number); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline long long __double2ll_rn(double number) { return __builtin_llrint(number); }
inline int __clzll(long long number) { return number ? __builtin_clzll(number) : 64; }
#define sqrt __builtin_sqrt
#define fabs __builtin_fabs
#define ceil __builtin_ceil
#define rint __builtin_rint

// A kernel as the stand-in for CuPy sees it: a way to call it, and what the compiler knows of
// its parameters: 'p'ointer, 'i'nteger or 's'truct, and the size.
struct EmulatedKernel {
  void (*call)(char* arguments);
  int n_parameters, kinds[16], sizes[16];
};

template <class T> constexpr int kind_of = __is_class(T) ? 's' : 'i';
template <class T> constexpr int kind_of<T*> = 'p';

template <auto kernel, class... Parameters> constexpr EmulatedKernel emulate(void (*)(Parameters...)) {
  struct Call {
    Call(Parameters... arguments) { kernel(arguments...); }
  };
  // Arguments lie end to end, and braces take them in order.
  auto call = [](char* next) { Call{*(Parameters*)((next += sizeof(Parameters)) - sizeof(Parameters))...}; };
  return {call, sizeof...(Parameters), {kind_of<Parameters>...}, {(int)sizeof(Parameters)...}};
}
