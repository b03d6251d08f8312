// The inner loops of the reductions.
// It has no guard: it is included once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/pack-inl.h>
#include <spool/base/platform/intrinsics.h>

#include <cmath>
#include <limits>
#include <numeric>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

// Each of these three accumulates kLanes columns of Element, in values of Sum. They read the first `count` in memory.
template <Fold kFold, class T>
struct WideReducer {
  using Element = T;
  using Sum = double;
  using V = Pack<double>;
  static constexpr int64_t kLanes = V::kLanes;
  static constexpr bool kMultiplies = kFold == Fold::kProduct;

  HWY_INLINE WideReducer() : total(kMultiplies ? 1 : 0) {}
  HWY_INLINE void Load(const Sum* from, int64_t count) { total = V::Load(from, count, kMultiplies ? 1 : 0); }
  HWY_INLINE void Store(Sum* to, int64_t count) const { total.Store(to, count); }
  HWY_INLINE void Add(const T* from, int64_t count) {
    const V x = LoadWide(from, count);
    if constexpr (kMultiplies) {
      total = total * (count < kLanes ? Select(FirstLanes(count, V(1)) == 1, x, V(1)) : x);
    } else {
      // Many processors convert and add in the same units, and multiply in others.
      total = MulAdd(x, kFold == Fold::kSum ? V(1) : x, total);
    }
  }
  HWY_INLINE void Merge(const WideReducer& other) { total = kMultiplies ? total * other.total : total + other.total; }
  HWY_INLINE Sum Total() const {
    if constexpr (!kMultiplies) return SumOfLanes(total);
    double lanes[kLanes];
    total.Store(lanes);
    return std::accumulate(lanes + 1, lanes + kLanes, lanes[0], std::multiplies());
  }

  V total;
};

// Whether a NaN has been seen is kept apart, since instruction sets differ on what their maximum does with one.
template <Fold kFold, class T>
struct Extreme {
  using Element = T;
  using Sum = T;
  using V = Pack<T>;
  static constexpr int64_t kLanes = V::kLanes;
  static constexpr T kWorst = (kFold == Fold::kMax ? -1 : 1) * std::numeric_limits<T>::infinity();
  static constexpr T kNan = std::numeric_limits<T>::quiet_NaN();

  HWY_INLINE explicit Extreme(V x = V::Splat(kWorst)) : best(x), sound(x == x) {}
  HWY_INLINE void Load(const Sum* from, int64_t count) { Add(from, count); }
  HWY_INLINE void Store(Sum* to, int64_t count) const { Select(sound, best, V::Splat(kNan)).Store(to, count); }
  HWY_INLINE void Add(const T* from, int64_t count) { Merge(Extreme(V::Load(from, count, kWorst))); }
  HWY_INLINE void Merge(const Extreme& other) {
    best = kFold == Fold::kMax ? hn::Max(best.raw, other.best.raw) : hn::Min(best.raw, other.best.raw);
    sound = sound & other.sound;
  }
  HWY_INLINE Sum Total() const {
    const typename V::Tag tag;
    return !AllOf(sound)
               ? kNan
               : hn::GetLane(kFold == Fold::kMax ? hn::MaxOfLanes(tag, best.raw) : hn::MinOfLanes(tag, best.raw));
  }

  V best;
  PackMask<T> sound;
};

template <Fold kFold, class T = int64_t>
struct IntegerReducer {
  using Element = T;
  using Sum = int64_t;
  static constexpr int64_t kLanes = 1;

  HWY_INLINE void Load(const Sum* from, int64_t) { value = *from; }
  HWY_INLINE void Store(Sum* to, int64_t) const { *to = value; }
  HWY_INLINE void Add(const Element* from, int64_t) { Merge({*from}); }
  HWY_INLINE void Merge(const IntegerReducer& other) {
    value = kFold == Fold::kSum       ? value + other.value
            : kFold == Fold::kProduct ? value * other.value
            : kFold == Fold::kMax     ? std::max(value, other.value)
                                      : std::min(value, other.value);
  }
  HWY_INLINE Sum Total() const { return value; }

  Sum value = kFold == Fold::kSum ? 0 : kFold == Fold::kProduct ? 1 : kFold == Fold::kMax ? INT64_MIN : INT64_MAX;
};

// Accumulators in flight.
constexpr int kAtOnce = 4;
// In bytes.
constexpr int64_t kFetchAhead = 1024;

template <class Reducer, int kCount>
HWY_INLINE void FoldStrip(const typename Reducer::Element* in, int64_t rows, int64_t stride, int64_t ahead,
                          int64_t lanes, typename Reducer::Sum* sums) {
  Reducer reducers[kCount];
  HWY_UNROLL(4) for (int i = 0; i < kCount; ++i) reducers[i].Load(sums + i * Reducer::kLanes, lanes);
  for (; rows > 0; --rows, in += stride) {
    if (kCount > 1) PrefetchLine(in + ahead);
    HWY_UNROLL(4) for (int i = 0; i < kCount; ++i) reducers[i].Add(in + i * Reducer::kLanes, lanes);
  }
  HWY_UNROLL(4) for (int i = 0; i < kCount; ++i) reducers[i].Store(sums + i * Reducer::kLanes, lanes);
}

template <class Reducer>
void FoldColumns(const void* input, int64_t rows, int64_t width, int64_t stride, void* accumulators) {
  constexpr int64_t kLanes = Reducer::kLanes;
  // A few rows at a time, so that each is still read along its length.
  const int64_t band = stride <= 64 ? 64 : 8;
  auto* const sums = static_cast<typename Reducer::Sum*>(accumulators);
  for (int64_t row = 0; row < rows; row += band) {
    const auto* const in = static_cast<const typename Reducer::Element*>(input) + row * stride;
    const int64_t count = std::min(band, rows - row);
    int64_t i = 0;
    for (; i + kAtOnce * kLanes <= width; i += kAtOnce * kLanes)
      FoldStrip<Reducer, kAtOnce>(in + i, count, stride, band * stride, kLanes, sums + i);
    for (; i < width; i += kLanes) FoldStrip<Reducer, 1>(in + i, count, stride, 0, width - i, sums + i);
  }
}

template <class Reducer>
HWY_NOINLINE void FoldRows(const void* input, int64_t rows, int64_t length, void* results) {
  constexpr int64_t kLanes = Reducer::kLanes;
  const auto* in = static_cast<const typename Reducer::Element*>(input);
  for (int64_t row = 0; row < rows; ++row, in += length) {
    Reducer reducers[kAtOnce];
    int64_t at = 0;
    for (; at + kAtOnce * kLanes <= length; at += kAtOnce * kLanes) {
      PrefetchLine(in + at + kFetchAhead / sizeof(*in));
      HWY_UNROLL(4) for (int i = 0; i < kAtOnce; ++i) reducers[i].Add(in + at + i * kLanes, kLanes);
    }
    if (at > 0) {
      HWY_UNROLL(4) for (int i = 1; i < kAtOnce; ++i) reducers[0].Merge(reducers[i]);
    }
    for (; at + kLanes <= length; at += kLanes) reducers[0].Add(in + at, kLanes);
    if (at < length) reducers[0].Add(in + at, std::min(length - at, kLanes - 1));
    static_cast<typename Reducer::Sum*>(results)[row] = reducers[0].Total();
  }
}

// Lanes can leave the range of f64 where the running product does not, as with factors that are large and small in
// turn.
template <class T>
void MultiplyRows(const void* input, int64_t rows, int64_t length, void* results) {
  FoldRows<WideReducer<Fold::kProduct, T>>(input, rows, length, results);
  auto* const products = static_cast<double*>(results);
  for (int64_t row = 0; row < rows; ++row) {
    if (std::isnormal(products[row])) continue;
    const T* const factors = static_cast<const T*>(input) + row * length;
    products[row] = std::accumulate(factors, factors + length, 1.0, std::multiplies<double>());
  }
}

// In pieces whose sums fit in a Partial, so that a vector holds many. Compilers vectorise this as it is.
template <class T, class Partial, int64_t kPiece>
void SumIntegerRows(const void* input, int64_t rows, int64_t length, void* results) {
  for (int64_t row = 0; row < rows; ++row) {
    const T* const terms = static_cast<const T*>(input) + row * length;
    int64_t total = 0;
    for (int64_t at = 0; at < length; at += kPiece) {
      Partial sum = 0;
      HWY_UNROLL(4) for (int64_t i = at, end = std::min(at + kPiece, length); i < end; ++i) sum += terms[i];
      total += sum;
    }
    static_cast<int64_t*>(results)[row] = total;
  }
}

#if SPOOL_NATIVE_F16

template <class Half>
void SumHalfRows(const void* input, int64_t rows, int64_t length, void* results) {
  constexpr int64_t kLanes = Pack<float>::kLanes;
  const hn::Half<Pack<float>::Tag> half;
  for (int64_t row = 0; row < rows; ++row) {
    const Half* const terms = static_cast<const Half*>(input) + row * length;
    Pack<double> sums[kAtOnce] = {};
    const auto add = [&](int first, Pack<float> x) HWY_ATTR {
      sums[first] = MulAdd<double>(Pack<double>(hn::PromoteTo(Pack<double>::Tag(), hn::LowerHalf(half, x.raw))),
                                   Pack<double>(1), sums[first]);
      sums[first + 1] = MulAdd<double>(Pack<double>(hn::PromoteTo(Pack<double>::Tag(), hn::UpperHalf(half, x.raw))),
                                       Pack<double>(1), sums[first + 1]);
    };
    int64_t at = 0;
    for (; at + 2 * kLanes <= length; at += 2 * kLanes) {
      add(0, LoadHalves(terms + at));
      add(2, LoadHalves(terms + at + kLanes));
    }
    for (; at < length; at += kLanes) add(0, LoadHalves(terms + at, length - at));
    static_cast<double*>(results)[row] = SumOfLanes(sums[0] + sums[1] + (sums[2] + sums[3]));
  }
}

#endif

template <class Reducer>
FoldLoops& InstallFold(SimdKernels& kernels, Fold fold) {
  return kernels.folds[static_cast<int>(fold)][static_cast<int>(DTypeOf<typename Reducer::Element>())] = {
             FoldColumns<Reducer>, FoldRows<Reducer>};
}

template <class T>
void InstallFloatFolds(SimdKernels& kernels) {
  InstallFold<WideReducer<Fold::kSum, T>>(kernels, Fold::kSum);
  InstallFold<WideReducer<Fold::kProduct, T>>(kernels, Fold::kProduct).rows = MultiplyRows<T>;
  InstallFold<Extreme<Fold::kMax, T>>(kernels, Fold::kMax);
  InstallFold<Extreme<Fold::kMin, T>>(kernels, Fold::kMin);
}

template <Fold... kFolds>
void InstallIntegerFolds(SimdKernels& kernels) {
  (InstallFold<IntegerReducer<kFolds>>(kernels, kFolds), ...);
}

void InstallFolds(SimdKernels& kernels) {
  InstallFloatFolds<float>(kernels);
  InstallFloatFolds<double>(kernels);
  InstallFold<WideReducer<Fold::kSumOfSquares, float>>(kernels, Fold::kSumOfSquares);
  InstallFold<IntegerReducer<Fold::kSum>>(kernels, Fold::kSum).rows = SumIntegerRows<int64_t, int64_t, 1 << 20>;
  InstallFold<IntegerReducer<Fold::kSum, uint8_t>>(kernels, Fold::kSum).rows = SumIntegerRows<uint8_t, uint16_t, 256>;
#if SPOOL_NATIVE_F16
  kernels.folds[static_cast<int>(Fold::kSum)][static_cast<int>(DType::kF16)].rows = SumHalfRows<Float16>;
  kernels.folds[static_cast<int>(Fold::kSum)][static_cast<int>(DType::kBF16)].rows = SumHalfRows<BFloat16>;
#endif
  InstallIntegerFolds<Fold::kProduct, Fold::kMax, Fold::kMin>(kernels);
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
