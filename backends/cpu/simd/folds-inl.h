// The inner loops of Sum, Max and Min.
// It has no guard: it is included once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/pack-inl.h>

#include <limits>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

// Each of these three accumulates kLanes columns of Element, in values of Sum. They read the first `count` in memory.
template <class T>
struct Adder {
  using Element = T;
  using Sum = double;
  using V = Pack<double>;
  static constexpr int64_t kLanes = V::kLanes;

  HWY_INLINE Adder() : total(0) {}
  HWY_INLINE void Load(const Sum* from, int64_t count) { total = V::Load(from, count, 0); }
  HWY_INLINE void Store(Sum* to, int64_t count) const { total.Store(to, count); }
  HWY_INLINE void Add(const T* from, int64_t count) { total = total + LoadWide(from, count); }
  HWY_INLINE void Merge(const Adder& other) { total = total + other.total; }
  HWY_INLINE Sum Total() const { return hn::GetLane(hn::SumOfLanes(V::Tag(), total.raw)); }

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

template <Fold kFold, class T>
struct IntegerReducer {
  using Element = T;
  using Sum = int64_t;
  static constexpr int64_t kLanes = 1;

  HWY_INLINE void Load(const Sum* from, int64_t) { value = *from; }
  HWY_INLINE void Store(Sum* to, int64_t) const { *to = value; }
  HWY_INLINE void Add(const T* from, int64_t) { Merge({*from}); }
  HWY_INLINE void Merge(const IntegerReducer& other) {
    value = kFold == Fold::kSum   ? value + other.value
            : kFold == Fold::kMax ? std::max(value, other.value)
                                  : std::min(value, other.value);
  }
  HWY_INLINE Sum Total() const { return value; }

  Sum value = kFold == Fold::kSum ? 0 : kFold == Fold::kMax ? INT64_MIN : INT64_MAX;
};

// Accumulators in flight.
constexpr int kAtOnce = 4;

template <class Reducer, int kCount>
HWY_INLINE void FoldStrip(const typename Reducer::Element* in, int64_t rows, int64_t stride, int64_t lanes,
                          typename Reducer::Sum* sums) {
  Reducer reducers[kCount];
  HWY_UNROLL(4) for (int i = 0; i < kCount; ++i) reducers[i].Load(sums + i * Reducer::kLanes, lanes);
  for (; rows > 0; --rows, in += stride) {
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
      FoldStrip<Reducer, kAtOnce>(in + i, count, stride, kLanes, sums + i);
    for (; i < width; i += kLanes) FoldStrip<Reducer, 1>(in + i, count, stride, width - i, sums + i);
  }
}

template <class Reducer>
void FoldRows(const void* input, int64_t rows, int64_t length, void* results) {
  constexpr int64_t kLanes = Reducer::kLanes;
  const auto* in = static_cast<const typename Reducer::Element*>(input);
  for (int64_t row = 0; row < rows; ++row, in += length) {
    Reducer reducers[kAtOnce];
    int64_t at = 0;
    for (; at + kAtOnce * kLanes <= length; at += kAtOnce * kLanes) {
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

template <Fold kFold, class T>
void InstallFold(SimdKernels& kernels, DType dtype) {
  using Floating = std::conditional_t<kFold == Fold::kSum, Adder<T>, Extreme<kFold, T>>;
  using Reducer = std::conditional_t<std::is_floating_point_v<T>, Floating, IntegerReducer<kFold, T>>;
  kernels.folds[static_cast<int>(kFold)][static_cast<int>(dtype)] = {FoldColumns<Reducer>, FoldRows<Reducer>};
}

template <class T>
void InstallFoldsFor(SimdKernels& kernels, DType dtype) {
  if constexpr (std::is_same_v<T, bool>) {
    InstallFoldsFor<uint8_t>(kernels, dtype);
  } else if constexpr (std::is_arithmetic_v<T>) {
    // The narrow integers are cast before they are summed.
    if constexpr (std::is_floating_point_v<T> || sizeof(T) == 8) InstallFold<Fold::kSum, T>(kernels, dtype);
    InstallFold<Fold::kMax, T>(kernels, dtype);
    InstallFold<Fold::kMin, T>(kernels, dtype);
  }
}

void InstallFolds(SimdKernels& kernels) {
#define SPOOL_INSTALL(Name, Type, ...) InstallFoldsFor<Type>(kernels, DType::k##Name);
  SPOOL_DTYPES(SPOOL_INSTALL)
#undef SPOOL_INSTALL
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
