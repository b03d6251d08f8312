// The transforms of Winograd's F(2x2, 3x3), for a vector's worth of channels at once. kernels/winograd.cc uses them.
// It has no guard: it is included once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/pack-inl.h>

#include <array>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

template <class T, size_t kSize>
using Line = std::array<Pack<T>, kSize>;

// Along one axis, the four terms of a source, of a filter, and of a cotangent.
template <class T>
HWY_INLINE Line<T, 4> TermsOf(const Line<T, 4>& x) {
  return {x[0] - x[2], x[1] + x[2], x[2] - x[1], x[1] - x[3]};
}
template <class T>
HWY_INLINE Line<T, 4> TermsOf(const Line<T, 3>& w) {
  return {w[0], (w[0] + w[2] + w[1]) * 0.5, (w[0] + w[2] - w[1]) * 0.5, w[2]};
}
template <class T>
HWY_INLINE Line<T, 4> TermsOf(const Line<T, 2>& g) {
  return {g[0], g[0] + g[1], g[0] - g[1], -g[1]};
}

// The transposes of the last two, which give a result and a filter's gradient.
template <size_t kSide, class T>
HWY_INLINE Line<T, kSide> PointsOf(const Line<T, 4>& t) {
  if constexpr (kSide == 2) {
    return {t[0] + t[1] + t[2], t[1] - t[2] - t[3]};
  } else {
    return {t[0] + (t[1] + t[2]) * 0.5, (t[1] - t[2]) * 0.5, (t[1] + t[2]) * 0.5 + t[3]};
  }
}

// Transforms a square along both its axes.
template <class T, size_t kFrom, size_t kTo, class Load, class Store>
HWY_INLINE void TransformSquare(const Load& load, const Store& store) {
  const auto transform = [](const Line<T, kFrom>& line) HWY_ATTR {
    if constexpr (kTo == 4) {
      return TermsOf(line);
    } else {
      return PointsOf<kTo>(line);
    }
  };
  Line<T, kTo> rows[kFrom];
  Line<T, kFrom> line;
  HWY_UNROLL(4) for (size_t y = 0; y < kFrom; ++y) {
    HWY_UNROLL(4) for (size_t x = 0; x < kFrom; ++x) line[x] = load(y * kFrom + x);
    rows[y] = transform(line);
  }
  HWY_UNROLL(4) for (size_t x = 0; x < kTo; ++x) {
    HWY_UNROLL(4) for (size_t y = 0; y < kFrom; ++y) line[y] = rows[y][x];
    const Line<T, kTo> column = transform(line);
    HWY_UNROLL(4) for (size_t y = 0; y < kTo; ++y) store(y * kTo + x, column[y]);
  }
}

template <class T, size_t kSide>
HWY_FLATTEN void ToTerms(const WinogradTile<T>& HWY_RESTRICT tile) {
  using V = Pack<T>;
  ForEachPack<T>(tile.channels, [&](int64_t at, int64_t lanes) HWY_ATTR {
    TransformSquare<T, kSide, 4>([&](int64_t i) HWY_ATTR { return V::Load(tile.points[i] + at, lanes, 0); },
                                 [&](int64_t i, V term) HWY_ATTR { term.Store(tile.terms + i * tile.stride + at); });
  });
}

template <class T, size_t kSide>
HWY_FLATTEN bool FromTerms(const WinogradTile<T>& HWY_RESTRICT tile, const T* bias) {
  using V = Pack<T>;
  V total = 0;
  ForEachPack<T>(tile.channels, [&](int64_t at, int64_t lanes) HWY_ATTR {
    const V addend = bias != nullptr ? V::Load(bias + at, lanes, 0) : V(-0.0);
    TransformSquare<T, 4, kSide>([&](int64_t i) HWY_ATTR { return V::Load(tile.terms + i * tile.stride + at); },
                                 [&](int64_t i, V point) HWY_ATTR {
                                   total = total + point;
                                   (point + addend).Store(tile.points[i] + at, kSide == 2 ? lanes : V::kLanes);
                                 });
  });
  return AllOf(PackMask<T>{hn::IsFinite(total.raw)});
}

template <class T>
void InstallWinogradFor(FloatKernels<T>& kernels) {
  kernels.to_terms = {ToTerms<T, 2>, ToTerms<T, 3>, ToTerms<T, 4>};
  kernels.from_terms = {FromTerms<T, 2>, FromTerms<T, 3>};
}

void InstallWinograd(SimdKernels& kernels) {
  InstallWinogradFor(kernels.f32);
  InstallWinogradFor(kernels.f64);
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
