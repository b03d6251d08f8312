// Compiles the inner loops of the Fourier transform, once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spool/backends/cpu/simd/fft_loops.cc"
#include <hwy/foreach_target.h>
// Everything below is compiled once for each instruction set.
#include <spool/backends/cpu/simd/dispatch.h>
#include <spool/backends/cpu/simd/fft_kernels.h>
#include <spool/backends/cpu/simd/pack-inl.h>

#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

template <class T>
struct ComplexPack {
  using V = Pack<T>;

  static HWY_INLINE ComplexPack Splat(const T* from) { return {V::Splat(from[0]), V::Splat(from[1])}; }

  // `count` numbers of an ordinary array. The other lanes are loaded with zeros.
  static HWY_INLINE ComplexPack Load(const T* from, int64_t count) {
    T padded[2 * V::kLanes];
    if (count < V::kLanes) {
      V::Load(from, 2 * count, 0).Store(padded);
      V::Load(from + std::min(2 * count, V::kLanes), std::max<int64_t>(2 * count - V::kLanes, 0), 0)
          .Store(padded + V::kLanes);
      from = padded;
    }
    ComplexPack z;
    hn::LoadInterleaved2(typename V::Tag(), from, z.real.raw, z.imag.raw);
    return z;
  }
  HWY_INLINE void Store(T* to, int64_t count) const {
    T padded[2 * V::kLanes];
    hn::StoreInterleaved2(real.raw, imag.raw, typename V::Tag(), count < V::kLanes ? padded : to);
    if (count >= V::kLanes) return;
    V::Load(padded).Store(to, 2 * count);
    if (2 * count > V::kLanes) V::Load(padded + V::kLanes).Store(to + V::kLanes, 2 * count - V::kLanes);
  }

  HWY_INLINE ComplexPack operator+(ComplexPack z) const { return {real + z.real, imag + z.imag}; }
  HWY_INLINE ComplexPack operator-(ComplexPack z) const { return {real - z.real, imag - z.imag}; }
  HWY_INLINE ComplexPack operator*(V factor) const { return {real * factor, imag * factor}; }
  HWY_INLINE ComplexPack operator*(ComplexPack z) const {
    return {hn::NegMulAdd(imag.raw, z.imag.raw, (real * z.real).raw), MulAdd(real, z.imag, imag * z.real)};
  }
  HWY_INLINE ComplexPack Plus(ComplexPack z, V factor) const {
    return {MulAdd(z.real, factor, real), MulAdd(z.imag, factor, imag)};
  }
  HWY_INLINE ComplexPack PlusI(ComplexPack z) const { return {real - z.imag, imag + z.real}; }
  HWY_INLINE ComplexPack MinusI(ComplexPack z) const { return {real + z.imag, imag - z.real}; }

  V real;
  V imag;
};

// Transforms x[0], x[step], ... in place.
template <class T>
HWY_INLINE void FourPoints(ComplexPack<T>* x, int step) {
  const ComplexPack<T> even[] = {x[0] + x[2 * step], x[0] - x[2 * step]};
  const ComplexPack<T> odd[] = {x[step] + x[3 * step], x[step] - x[3 * step]};
  x[0] = even[0] + odd[0];
  x[step] = even[1].MinusI(odd[1]);
  x[2 * step] = even[0] - odd[0];
  x[3 * step] = even[1].PlusI(odd[1]);
}

// Calls give(k, result k) for the transform of `x`, which it may write over. A kRadix of 0 stands for any odd one.
template <int kRadix, class T, class Give>
HWY_INLINE void Butterfly(int64_t radix, const T* roots, ComplexPack<T>* x, const Give& give) {
  using V = Pack<T>;
  if constexpr (kRadix == 2) {
    give(0, x[0] + x[1]);
    give(1, x[0] - x[1]);
  } else if constexpr (kRadix == 4) {
    FourPoints(x, 1);
    HWY_UNROLL(4) for (int k = 0; k < 4; ++k) give(k, x[k]);
  } else if constexpr (kRadix == 8) {
    FourPoints(x, 2);
    FourPoints(x + 1, 2);
    const V side = std::numbers::sqrt2 / 2;
    const ComplexPack<T> first = x[3].MinusI(x[3]) * side;
    const ComplexPack<T> third = x[7].PlusI(x[7]) * side;
    give(0, x[0] + x[1]);
    give(4, x[0] - x[1]);
    give(1, x[2] + first);
    give(5, x[2] - first);
    give(2, x[4].MinusI(x[5]));
    give(6, x[4].PlusI(x[5]));
    give(3, x[6] - third);
    give(7, x[6] + third);
  } else {
    // Points j and radix - j share a cosine, and have opposite sines.
    ComplexPack<T> total = x[0];
    for (int64_t j = 1; j <= radix / 2; ++j) {
      const ComplexPack<T> sum = x[j] + x[radix - j];
      x[radix - j] = x[j] - x[radix - j];
      x[j] = sum;
      total = total + sum;
    }
    give(0, total);
    for (int64_t k = 1; k <= radix / 2; ++k) {
      ComplexPack<T> cosines = x[0].Plus(x[1], V::Splat(roots[2 * k]));
      ComplexPack<T> sines = x[radix - 1] * V::Splat(roots[2 * k + 1]);
      for (int64_t j = 2, root = k; j <= radix / 2; ++j) {
        root += root + k < radix ? k : k - radix;
        cosines = cosines.Plus(x[j], V::Splat(roots[2 * root]));
        sines = sines.Plus(x[radix - j], V::Splat(roots[2 * root + 1]));
      }
      give(k, cosines.PlusI(sines));
      give(radix - k, cosines.MinusI(sines));
    }
  }
}

template <int kRadix, bool kTurns, class T>
HWY_INLINE void Butterflies(const FftPass<T>& pass, int64_t begin, int64_t end, const T* HWY_RESTRICT from,
                            T* HWY_RESTRICT to) {
  using V = Pack<T>;
  constexpr int64_t kPoint = 2 * V::kLanes;
  const int64_t radix = kRadix > 0 ? kRadix : pass.radix;
  const int64_t row = pass.stride * kPoint;
  const int64_t apart = pass.rest * row;
  // With the two parts swapped on the way in and out, a transform is its inverse.
  const int64_t real = pass.inverse ? V::kLanes : 0;
  const int64_t imag = V::kLanes - real;
  const V scale = V::Splat(pass.rest == 1 ? pass.scale : 1);
  for (int64_t p = begin; p < end; ++p) {
    const T* const factors = pass.roots + 2 * (radix + p * (radix - 1) - 1);
    for (int64_t at = 0; at < row; at += kPoint) {
      ComplexPack<T> x[kRadix > 0 ? kRadix : kMaxFftRadix];
      const T* const in = from + p * row + at;
      T* const out = to + p * radix * row + at;
      for (int64_t j = 0; j < std::max<int64_t>(radix, 2); ++j)
        x[j] = {V::Load(in + j * apart + real), V::Load(in + j * apart + imag)};
      Butterfly<kRadix>(radix, pass.roots, x, [&](int64_t k, ComplexPack<T> y) HWY_ATTR {
        if (!kTurns) y = y * scale;
        if (kTurns && k > 0) y = y * ComplexPack<T>::Splat(factors + 2 * k);
        y.real.Store(out + k * row + real);
        y.imag.Store(out + k * row + imag);
      });
    }
  }
}

// The factors of the first butterflies are all 1.
template <int kRadix, class T>
HWY_NOINLINE HWY_FLATTEN void PassOf(const FftPass<T> pass, const T* from, T* to) {
  Butterflies<kRadix, false>(pass, 0, 1, from, to);
  Butterflies<kRadix, true>(pass, 1, pass.rest, from, to);
}

template <class T>
void RunPass(const FftPass<T>& pass, const T* from, T* to) {
  switch (pass.radix) {
    case 2: return PassOf<2>(pass, from, to);
    case 3: return PassOf<3>(pass, from, to);
    case 4: return PassOf<4>(pass, from, to);
    case 5: return PassOf<5>(pass, from, to);
    case 8: return PassOf<8>(pass, from, to);
    default: return PassOf<0>(pass, from, to);
  }
}

template <class T>
HWY_FLATTEN void LoadColumns(const T* matrix, int64_t rows, int64_t columns, int64_t count, T* block) {
  for (; rows > 0; --rows, matrix += 2 * columns, block += 2 * Pack<T>::kLanes) {
    const auto z = ComplexPack<T>::Load(matrix, count);
    z.real.Store(block);
    z.imag.Store(block + Pack<T>::kLanes);
  }
}

template <class T>
HWY_FLATTEN void StoreColumns(const T* block, int64_t rows, int64_t columns, int64_t count, T* matrix) {
  for (; rows > 0; --rows, matrix += 2 * columns, block += 2 * Pack<T>::kLanes)
    ComplexPack<T>{Pack<T>::Load(block), Pack<T>::Load(block + Pack<T>::kLanes)}.Store(matrix, count);
}

template <class T>
HWY_INLINE ComplexPack<T> LoadFactors(const T* from, int64_t count, bool conjugate) {
  const auto z = ComplexPack<T>::Load(from, count);
  return {z.real, conjugate ? -z.imag : z.imag};
}

template <class T>
HWY_FLATTEN void MultiplyComplex(const T* a, const T* b, bool conjugate, int64_t count, T* result) {
  ForEachPack<T>(count, [&](int64_t i, int64_t lanes) HWY_ATTR {
    (ComplexPack<T>::Load(a + 2 * i, lanes) * LoadFactors(b + 2 * i, lanes, conjugate)).Store(result + 2 * i, lanes);
  });
}

template <class T>
HWY_FLATTEN void Untangle(const T* z, const T* factors, bool conjugate, T scale, int64_t half, T* result) {
  constexpr int64_t kLanes = Pack<T>::kLanes;
  const auto reversed = [](ComplexPack<T> x) HWY_ATTR {
    const typename Pack<T>::Tag tag;
    return ComplexPack<T>{hn::Reverse(tag, x.real.raw), hn::Reverse(tag, (-x.imag).raw)};
  };
  // The results at k and at half - k share their terms. The last vectors overlap.
  for (int64_t k = 1; half > 2 * kLanes && k <= half / 2; k += kLanes) {
    const int64_t opposite = half - k - kLanes + 1;
    const auto own = ComplexPack<T>::Load(z + 2 * k, kLanes);
    const auto mirror = reversed(ComplexPack<T>::Load(z + 2 * opposite, kLanes));
    const auto even = (own + mirror) * Pack<T>::Splat(scale);
    const auto odd = (own - mirror) * Pack<T>::Splat(scale) * LoadFactors(factors + 2 * k, kLanes, conjugate);
    (even + odd).Store(result + 2 * k, kLanes);
    reversed(even - odd).Store(result + 2 * opposite, kLanes);
  }
  for (int64_t k = 1; half <= 2 * kLanes && k < half; ++k) {
    const T* const own = z + 2 * k;
    const T* const mirror = z + 2 * (half - k);
    const T odd[] = {own[0] - mirror[0], own[1] + mirror[1]};
    const T factor[] = {factors[2 * k], conjugate ? -factors[2 * k + 1] : factors[2 * k + 1]};
    result[2 * k] = scale * (own[0] + mirror[0] + odd[0] * factor[0] - odd[1] * factor[1]);
    result[2 * k + 1] = scale * (own[1] - mirror[1] + odd[0] * factor[1] + odd[1] * factor[0]);
  }
}

template <class T>
constexpr FftLoops<T> kFftLoops{RunPass<T>, LoadColumns<T>, StoreColumns<T>, MultiplyComplex<T>, Untangle<T>};

void Install(FftKernels& kernels) { kernels = {kFftLoops<float>, kFftLoops<double>}; }

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::internal {

SPOOL_DISPATCH(AddFftLoops, FftKernels)

}  // namespace spool::internal
#endif
