// What nvcc gives a kernel's source, for the host's compiler. It is included before each .cu file.
#pragma once

#ifndef __CUDACC_RTC__
#include <algorithm>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

#include <cstdint>
#include <cstring>
#include <math.h>

#include "tests/emulator/threads.h"

// NOLINTBEGIN(readability-identifier-naming)
#undef __device__
#undef __forceinline__
#undef __global__
#undef __grid_constant__
#undef __launch_bounds__
#define __device__
#define __forceinline__ inline
#define __global__
// All threads share the one copy of the parameters.
#define __grid_constant__ &
#define __launch_bounds__(threads, blocks)

#define threadIdx (::spool::emulator::place.thread)
#define blockIdx (::spool::emulator::place.block)
#define blockDim (::spool::emulator::place.threads)
#define gridDim (::spool::emulator::place.blocks)

inline void __syncthreads() { spool::emulator::Barrier(); }

template <class T>
T __shfl_xor_sync(unsigned mask, T x, int lane_bits) {
  uint64_t bits = 0;
  std::memcpy(&bits, &x, sizeof(x));
  bits = spool::emulator::Shuffle(mask, bits, lane_bits);
  std::memcpy(&x, &bits, sizeof(x));
  return x;
}

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }

// One thread runs at a time.
inline int atomicCAS(int* address, int expected, int value) {
  const int old = *address;
  if (old == expected) *address = value;
  return old;
}
// NOLINTEND(readability-identifier-naming)

namespace spool::internal::cuda {

template <class Params>
struct Kernel;

#ifndef __CUDACC_RTC__
using std::max;
using std::min;

template <class Params>
Kernel<Params> Entry(void (*kernel)(const Params&)) {
  return {emulator::Register(kernel)};
}
#endif

inline void* SharedMemory() { return emulator::SharedMemory(); }

}  // namespace spool::internal::cuda
