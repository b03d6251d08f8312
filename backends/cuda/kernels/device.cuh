// What every kernel file starts from: elements of any dtype, batches, and faults.
#pragma once

#include <spool/backends/cuda/kernels/fold.cuh>
#include <spool/backends/cuda/kernels/kernel.h>
#include <spool/backends/cuda/kernels/scalars.cuh>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <limits>
#include <type_traits>

// With these bounds, a thread may have 128 registers.
#define SPOOL_KERNEL __global__ void __launch_bounds__(kBlock, 2)
// For the few that need more in f64.
#define SPOOL_KERNEL_IN(T) __global__ void __launch_bounds__(kBlock, sizeof(T) == 8 ? 1 : 2)
#define SPOOL_WIDE_KERNEL __global__ void __launch_bounds__(kWideBlock, 1)

namespace spool::internal::cuda {

#ifdef __CUDACC__
template <class Params>
Kernel<Params> Entry(void (*kernel)(Params)) {
  return {reinterpret_cast<const void*>(kernel)};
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

// Calls visit(the address as one of an element of `dtype`), if T can load that. Kernels are compiled for the few types
// that they compute in, and find their dtypes as they run. T is floating if and only if the dtype is, or else that is
// bool.
template <class T, class Visit>
SPOOL_DEVICE auto WithElements(const void* data, unsigned char dtype, const Visit& visit) {
  switch (static_cast<DType>(dtype)) {
#define SPOOL_CASE(Name, Type, text, category, ...)                                                   \
  case DType::k##Name:                                                                                \
    if constexpr (std::is_floating_point_v<T> == (DTypeTraits::category == DTypeTraits::kFloating)) { \
      return visit(static_cast<const Type*>(data));                                                   \
    }                                                                                                 \
    break;
    SPOOL_REAL_DTYPES(SPOOL_CASE)
#undef SPOOL_CASE
    case DType::kC64:
    case DType::kC128: break;
  }
  return visit(static_cast<const bool*>(data));
}

// The same for writing, to any dtype.
template <class Visit>
SPOOL_DEVICE void WithRoom(void* data, unsigned char dtype, const Visit& visit) {
  switch (static_cast<DType>(dtype)) {
#define SPOOL_CASE(Name, Type, ...) \
  case DType::k##Name: return visit(static_cast<Type*>(data));
    SPOOL_REAL_DTYPES(SPOOL_CASE)
#undef SPOOL_CASE
    case DType::kC64:
    case DType::kC128: break;
  }
}

template <class T>
SPOOL_DEVICE T LoadAt(const void* data, unsigned char dtype, int64_t at) {
  return WithElements<T>(data, dtype, [&](const auto* elements) { return T(FromElement(elements[at])); });
}

template <class T>
SPOOL_DEVICE void StoreAt(void* data, unsigned char dtype, int64_t at, T x) {
  WithRoom(data, dtype, [&]<class E>(E* elements) { elements[at] = Converted<E>(x); });
}

// These two need a whole pack that is aligned.
template <class T>
SPOOL_DEVICE Pack<T> LoadPackAt(const void* data, unsigned char dtype, int64_t at) {
  return WithElements<T>(data, dtype, [&]<class E>(const E* elements) {
    const Pack<E> stored = *reinterpret_cast<const Pack<E>*>(elements + at);
    return Lanewise([](E x) { return T(FromElement(x)); }, stored);
  });
}

template <class T>
SPOOL_DEVICE void StorePackAt(void* data, unsigned char dtype, int64_t at, const Pack<T>& pack) {
  WithRoom(data, dtype, [&]<class E>(E* elements) {
    *reinterpret_cast<Pack<E>*>(elements + at) = Lanewise([](T x) { return Converted<E>(x); }, pack);
  });
}

template <class T>
SPOOL_DEVICE T ScalarOf(const View& view) {
  if constexpr (std::is_same_v<T, float>) return view.single;
  if constexpr (std::is_same_v<T, double>) return view.real;
  return T(view.whole);
}

template <class T>
SPOOL_DEVICE T Load(const View& view, int64_t position) {
  return view.data == nullptr ? ScalarOf<T>(view) : LoadAt<T>(view.data, view.dtype, Offset(view, position));
}

template <class T>
SPOOL_DEVICE void Store(const View& view, int64_t position, T x) {
  StoreAt(view.data, view.dtype, Offset(view, position), x);
}

template <class T, class Index>
SPOOL_DEVICE Pack<T> LoadPack(const View& view, Index first, int valid) {
  if (view.data == nullptr) return Pack<T>::Of(ScalarOf<T>(view));
  const Cursor<Index> cursor(view, first);
  return Gathered<T>(
      cursor, valid, cursor.IsAligned(view.element_bytes),
      [&](Index at) { return LoadPackAt<T>(view.data, view.dtype, at); },
      [&](Index at) { return LoadAt<T>(view.data, view.dtype, at); });
}

template <class T, class Index>
SPOOL_DEVICE void StorePack(const View& view, Index first, int valid, const Pack<T>& pack) {
  const Cursor<Index> cursor(view, first);
  Scattered(
      cursor, valid, cursor.IsAligned(view.element_bytes), pack,
      [&](Index at) { StorePackAt(view.data, view.dtype, at, pack); },
      [&](Index at, T x) { StoreAt(view.data, view.dtype, at, x); });
}

// The kernel, among those for float, double and Integer, that computes in `dtype`.
#define SPOOL_FLOATING_ENTRY(Name, dtype) ((dtype) == DType::kF64 ? Entry(Name<double>) : Entry(Name<float>))
#define SPOOL_ANY_ENTRY(Name, dtype) (IsFloating(dtype) ? SPOOL_FLOATING_ENTRY(Name, dtype) : Entry(Name<Integer>))

// Calls visit(entry, its number, the number of the chunk within it) for each chunk of this block.
template <class Entry, int kMax, class Visit>
SPOOL_DEVICE void ForEachChunk(const Batch<Entry, kMax>& batch, const Visit& visit) {
  SPOOL_FOR_EACH_BLOCK(chunk, batch.ends[batch.count - 1]) {
    int low = 0;
    for (int high = batch.count - 1; low < high;) {
      const int middle = (low + high) / 2;
      if (chunk < batch.ends[middle]) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    visit(batch.entries[low], low, chunk - (low > 0 ? batch.ends[low - 1] : 0));
  }
}

// This thread's part of a chunk that is one pack for each thread, among `count` dense elements.
struct Share {
  SPOOL_DEVICE Share(int64_t chunk, int64_t count)
      : first((chunk * blockDim.x + threadIdx.x) * kPack),
        valid(static_cast<int>(max(int64_t{0}, Least<int64_t>(count - first, kPack)))) {}

  SPOOL_DEVICE bool IsWhole(const void* data) const {
    return valid == kPack && reinterpret_cast<uintptr_t>(data) % 16 == 0;
  }

  // Lanes that are not valid are 0.
  template <class T>
  SPOOL_DEVICE Pack<T> Load(const void* data, unsigned char dtype) const {
    if (IsWhole(data)) return LoadPackAt<T>(data, dtype, first);
    Pack<T> pack = Pack<T>::Of(T(0));
#pragma unroll 1
    for (int i = 0; i < kPack; ++i) pack.Shift(i < valid ? LoadAt<T>(data, dtype, first + i) : T(0));
    return pack;
  }

  template <class T>
  SPOOL_DEVICE void Store(void* data, unsigned char dtype, Pack<T> pack) const {
    if (IsWhole(data)) return StorePackAt(data, dtype, first, pack);
#pragma unroll 1
    for (int i = 0; i < valid; ++i) StoreAt(data, dtype, first + i, pack.Shift(T(0)));
  }

  int64_t first;
  int valid;
};

SPOOL_DEVICE void Raise(const Check& check, int64_t value) {
  if (atomicCAS(&check.fault->site, 0, check.site + 1) != 0) return;
  check.fault->value = value;
  *check.alarm = 1;
}

}  // namespace spool::internal::cuda
