// What every kernel file starts from: elements of any dtype, folds over a warp or a block, and faults.
#pragma once

#include <spool/backends/cuda/kernels/fold.cuh>
#include <spool/backends/cuda/kernels/kernel.h>
#include <spool/backends/cuda/kernels/scalars.cuh>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <limits>
#include <type_traits>

#define SPOOL_KERNEL __global__ void __launch_bounds__(kBlock)

namespace spool::internal::cuda {

#ifdef __CUDACC__
template <class Params>
Kernel<Params> Entry(void (*kernel)(Params)) {
  return {reinterpret_cast<const void*>(kernel)};
}

SPOOL_DEVICE void* SharedMemory() {
  extern __shared__ double shared[];
  return shared;
}
#endif

template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();

// Anything to anything, as ConvertElements does on the host.
template <class To, class From>
SPOOL_DEVICE To Converted(From x) {
  if constexpr (std::is_same_v<To, Float16>) {
    return {__half_as_ushort(__float2half_rn(Converted<float>(x)))};
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return {__bfloat16_as_ushort(__float2bfloat16_rn(Converted<float>(x)))};
  } else if constexpr (std::is_same_v<From, Integer>) {
    return static_cast<To>(x.value);
  } else if constexpr (std::is_floating_point_v<To> || std::is_same_v<To, bool> || std::is_integral_v<From>) {
    return static_cast<To>(x);
  } else if constexpr (sizeof(To) == 1 || std::is_same_v<To, Integer>) {
    return static_cast<To>(Converted<int64_t>(x));
  } else {
    using Limits = std::numeric_limits<To>;
    if (x <= static_cast<From>(Limits::min())) return Limits::min();
    if (x >= static_cast<From>(Limits::max())) return Limits::max();
    return x == x ? static_cast<To>(x) : 0;
  }
}

// An element as a C++ number.
template <class T>
SPOOL_DEVICE T FromElement(T x) {
  return x;
}
SPOOL_DEVICE float FromElement(Float16 x) { return __half2float(__ushort_as_half(x.bits)); }
SPOOL_DEVICE float FromElement(BFloat16 x) { return __bfloat162float(__ushort_as_bfloat16(x.bits)); }

// Kernels are compiled for the few types that they compute in, and find the dtypes of their views as they run. T is
// floating if and only if the view is, or else the view is bool.
template <class T>
SPOOL_DEVICE T Load(const View& view, int64_t position) {
  constexpr bool kFloating = std::is_floating_point_v<T>;
  if (view.data == nullptr) return kFloating ? Converted<T>(view.real) : Converted<T>(view.whole);
  const int64_t at = Offset(view, position);
  switch (static_cast<DType>(view.dtype)) {
#define SPOOL_CASE(Name, Type, text, category, ...)                                 \
  case DType::k##Name:                                                              \
    if constexpr (kFloating == (DTypeTraits::category == DTypeTraits::kFloating)) { \
      return T(FromElement(static_cast<const Type*>(view.data)[at]));               \
    }                                                                               \
    break;
    SPOOL_DTYPES(SPOOL_CASE)
#undef SPOOL_CASE
  }
  return T(static_cast<const bool*>(view.data)[at]);
}

template <class T>
SPOOL_DEVICE void Store(const View& view, int64_t position, T x) {
  const int64_t at = Offset(view, position);
  switch (static_cast<DType>(view.dtype)) {
#define SPOOL_CASE(Name, Type, ...) \
  case DType::k##Name: static_cast<Type*>(view.data)[at] = Converted<Type>(x); break;
    SPOOL_DTYPES(SPOOL_CASE)
#undef SPOOL_CASE
  }
}

// The kernel, among those for float, double and Integer, that computes in `dtype`.
#define SPOOL_FLOATING_ENTRY(Name, dtype) ((dtype) == DType::kF64 ? Entry(Name<double>) : Entry(Name<float>))
#define SPOOL_ANY_ENTRY(Name, dtype) (IsFloating(dtype) ? SPOOL_FLOATING_ENTRY(Name, dtype) : Entry(Name<Integer>))

// Gives every thread of the block the fold of their values. It needs a double of shared memory for each warp.
template <class Functor>
SPOOL_DEVICE double BlockFold(double x) {
  for (int bits = 1; bits < kWarp; bits *= 2) x = Functor::Apply(x, Exchanged(x, bits));
  if (blockDim.x == kWarp) return x;
  auto* of_warps = static_cast<double*>(SharedMemory());
  if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = x;
  __syncthreads();
  x = of_warps[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp) x = Functor::Apply(x, of_warps[warp]);
  // The next fold must not write before all have read.
  __syncthreads();
  return x;
}

// The sum, and the greatest, of term(i) for i from 0 to `count`. The whole block must call them.
template <class Term>
SPOOL_DEVICE double BlockSum(int64_t count, const Term& term) {
  double sum = 0;
  SPOOL_FOR_EACH_IN_BLOCK(i, count) sum += term(i);
  return BlockFold<AddFunctor>(sum);
}

template <class Term>
SPOOL_DEVICE double BlockMaximum(int64_t count, const Term& term) {
  auto maximum = -kInfinity<decltype(term(0))>;
  SPOOL_FOR_EACH_IN_BLOCK(i, count) maximum = MaximumFunctor::Apply(maximum, term(i));
  return BlockFold<MaximumFunctor>(maximum);
}

SPOOL_DEVICE void Raise(const Check& check, int64_t value) {
  if (atomicCAS(&check.fault->site, 0, check.site + 1) != 0) return;
  check.fault->value = value;
  *check.alarm = 1;
}

}  // namespace spool::internal::cuda
