// What the source that is generated for a fused loop starts from. Only NVRTC compiles it.
#pragma once

#include <spool/backends/cuda/kernels/fold.cuh>

namespace spool::internal::cuda {

// The inputs, and then the outputs, which are dense and aligned.
template <int kViews>
struct ChainParams {
  int64_t count;
  View views[kViews];
};

// The inputs are in the order of the fold's positions.
template <int kViews>
struct FoldedChainParams {
  FoldParams fold;
  View views[kViews];
};

// These two have the names that SPOOL_REAL_DTYPES gives them. NVRTC finds CUDA's own headers only in an installed
// toolkit.
struct Float16 {
  unsigned short bits;
};
struct BFloat16 {
  unsigned short bits;
};
using int8_t = signed char;
using uint8_t = unsigned char;
using int32_t = int;

// Gives an element of type T as the value that is computed with, and makes one from any such value, as Cast does.
template <class T>
struct Element {
  SPOOL_DEVICE static Integer Value(T x) { return Integer(x); }
  SPOOL_DEVICE static T From(Integer x) { return static_cast<T>(x.value); }
  SPOOL_DEVICE static T From(bool x) { return x; }
  template <class V>
  SPOOL_DEVICE static T From(V x) {
    if constexpr (T(2) == T(1)) return x != 0;
    constexpr int64_t kMax = sizeof(T) == 4 ? 0x7FFFFFFF : 0x7FFFFFFFFFFFFFFF;
    if (x <= static_cast<V>(-kMax - 1)) return static_cast<T>(-kMax - 1);
    if (x >= static_cast<V>(kMax)) return static_cast<T>(kMax);
    return static_cast<T>(x == x ? static_cast<int64_t>(x) : 0);
  }
  SPOOL_DEVICE static T Scalar(const View& view) { return static_cast<T>(view.whole); }
};

SPOOL_DEVICE void Round(float x, float& to) { to = x; }
SPOOL_DEVICE void Round(double x, double& to) { to = x; }
SPOOL_DEVICE void Round(float x, Float16& to) {
#ifdef __CUDA_ARCH__
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(to.bits) : "f"(x));
#else
  to.bits = __builtin_bit_cast(unsigned short, static_cast<_Float16>(x));
#endif
}
SPOOL_DEVICE void Round(float x, BFloat16& to) {
  const unsigned bits = __float_as_uint(x);
  to.bits = x == x ? (bits + 0x7FFF + (bits >> 16 & 1)) >> 16 : 0x7FFF;
}

SPOOL_DEVICE float Widen(float x) { return x; }
SPOOL_DEVICE double Widen(double x) { return x; }
SPOOL_DEVICE float Widen(Float16 x) {
#ifdef __CUDA_ARCH__
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
#else
  return __builtin_bit_cast(_Float16, x.bits);
#endif
}
SPOOL_DEVICE float Widen(BFloat16 x) { return __uint_as_float(unsigned{x.bits} << 16); }

template <class T, class Wide>
struct FloatingElement {
  SPOOL_DEVICE static Wide Value(T x) { return Widen(x); }
  template <class V>
  SPOOL_DEVICE static T From(V x) {
    T rounded;
    Round(static_cast<Wide>(x), rounded);
    return rounded;
  }
  SPOOL_DEVICE static T From(Integer x) { return From(x.value); }
  SPOOL_DEVICE static T Scalar(const View& view) { return sizeof(Wide) == 4 ? From(view.single) : From(view.real); }
};
template <>
struct Element<Float16> : FloatingElement<Float16, float> {};
template <>
struct Element<BFloat16> : FloatingElement<BFloat16, float> {};
template <>
struct Element<float> : FloatingElement<float, float> {};
template <>
struct Element<double> : FloatingElement<double, double> {};

struct CastFunctor {
  template <class V>
  SPOOL_DEVICE static V Apply(V x) {
    return x;
  }
};

template <class T, class Index>
SPOOL_DEVICE T ReadOne(const View& view, Index position) {
  return view.data != nullptr ? static_cast<const T*>(view.data)[Offset(view, position)] : Element<T>::Scalar(view);
}

// One for each way in which an input may lie.
template <class T, class Index>
SPOOL_DEVICE Pack<T> ReadScalar(const View& view, Index, int) {
  return Pack<T>::Of(Element<T>::Scalar(view));
}
template <class T, class Index>
SPOOL_DEVICE Pack<T> ReadStrided(const View& view, Index first, int valid) {
  return ReadPack<T>(view, first, valid);
}
template <class T, class Index>
SPOOL_DEVICE Pack<T> ReadDense(const View& view, Index first, int valid) {
  const T* data = static_cast<const T*>(view.data) + first;
  if (valid == kPack) return *reinterpret_cast<const Pack<T>*>(data);
  Pack<T> pack = Pack<T>::Of(data[0]);
#pragma unroll 1
  for (int i = 1; i < kPack; ++i) pack.Shift(data[Least(i, valid - 1)]);
  return pack;
}

template <class T, class Index>
SPOOL_DEVICE void WriteDense(const View& view, Index first, int valid, Pack<T> pack) {
  T* data = static_cast<T*>(view.data) + first;
  if (valid == kPack) {
    *reinterpret_cast<Pack<T>*>(data) = pack;
    return;
  }
#pragma unroll 1
  for (int i = 0; i < valid; ++i) data[i] = pack.Shift(pack.at[0]);
}

template <class Result, class Functor, class... Operands>
SPOOL_DEVICE Result Link(Operands... operands) {
  return Element<Result>::From(Functor::Apply(Element<Operands>::Value(operands)...));
}

// The first pass of a fold over the packs of T that compute(first, valid) gives.
template <template <class> class Folding, class T, class Compute>
SPOOL_DEVICE void FoldChain(const FoldParams& p, const Compute& compute) {
  using State = Folding<decltype(Element<T>::Value(T()))>;
  const auto load = [&](int64_t first, int valid) {
    return Lanewise([&](T x) { return Oriented(p.op, Element<T>::Value(x)); }, compute(first, valid));
  };
  FoldRuns<State>(p.teams, load, [&](int64_t line, const State& state) {
    static_cast<T*>(p.output.data)[Offset(p.output, line)] = Element<T>::From(state.Result(p));
  });
}

}  // namespace spool::internal::cuda
