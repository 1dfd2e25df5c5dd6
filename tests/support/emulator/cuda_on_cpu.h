// What a kernel's source expects of CUDA. It includes nothing, so that each file compiles quickly.
#pragma once

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct Dimension {
  unsigned x;
};
extern Dimension threadIdx, blockIdx, blockDim, gridDim;

// In scheduler.cpp. A `site` names the place in the source, where all threads must be.
void emulated_barrier(int site);
void emulated_warp_barrier(int site);
long long emulated_shuffle(unsigned mask, long long value, unsigned source_lane, int site);
unsigned emulated_ballot(unsigned mask, bool vote, int site);
void emulated_atomic(const void* address);
void emulated_vector(const void* address, unsigned size);

template <class T> inline T shuffled(unsigned mask, T value, unsigned source_lane, int site) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8, "CUDA shuffles only these");
  long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  bits = emulated_shuffle(mask, bits, source_lane, site);
  __builtin_memcpy(&value, &bits, sizeof(T));
  return value;
}

#define __syncthreads() emulated_barrier(__COUNTER__)
#define __syncwarp() emulated_warp_barrier(__COUNTER__)
#define LANE (threadIdx.x % 32)
#define __shfl_sync(mask, value, lane) shuffled(mask, value, lane, __COUNTER__)
#define __shfl_xor_sync(mask, value, bits) shuffled(mask, value, LANE ^ (bits), __COUNTER__)
#define __shfl_up_sync(mask, value, distance) \
  shuffled(mask, value, LANE >= (distance) ? LANE - (distance) : LANE, __COUNTER__)
#define __ballot_sync(mask, vote) emulated_ballot(mask, vote, __COUNTER__)
#define __any_sync(mask, vote) (__ballot_sync(mask, vote) != 0)

// Load these through `__ldg`, which checks the alignment. A plain copy may be taken apart here.
struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
template <class T> inline T __ldg(const T* address) {
  emulated_vector(address, sizeof(T));
  return *address;
}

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
ATOMIC(atomicXor, unsigned, old ^ value)
ATOMIC(atomicMax, int, old > value ? old : value)
ATOMIC(atomicMax, unsigned, old > value ? old : value)
ATOMIC(atomicMax, long long, old > value ? old : value)
ATOMIC(atomicMax, unsigned long long, old > value ? old : value)
ATOMIC(atomicMin, long long, old < value ? old : value)

inline long long __double_as_longlong(double number) { return __builtin_bit_cast(long long, number); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline long long __double2ll_rn(double number) { return __builtin_llrint(number); }
inline int __clzll(long long number) { return number ? __builtin_clzll(number) : 64; }
inline int __clz(int number) { return number ? __builtin_clz(number) : 32; }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline unsigned __float_as_uint(float number) { return __builtin_bit_cast(unsigned, number); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }

// The fast functions err by about as much as CUDA allows them, up or down by their argument's bits.
inline float up_or_down(float argument) { return __float_as_uint(argument) * 0x9E3779B9u >> 31 ? 1.0f : -1.0f; }
inline float __fdividef(float top, float bottom) { return top / bottom * (1.0f + up_or_down(top) * 0x1p-23f); }
inline float __log2f(float number) {
  float exact = __builtin_log2f(number);
  return exact + up_or_down(number) * (0.5f <= number && number <= 2.0f ? 0x1.8p-23f : exact * 0x1p-23f);
}

#define fmaxf __builtin_fmaxf
#define fabsf __builtin_fabsf
#define sqrt __builtin_sqrt
#define sqrtf __builtin_sqrtf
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
