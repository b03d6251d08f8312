// Softmax and LogSoftmax of one row.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spool/backends/cpu/simd/softmax.cc"
#include <hwy/foreach_target.h>
// Everything below is compiled once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

template <class T>
constexpr T kMasked = -std::numeric_limits<T>::infinity();

// May miss a NaN, which then reaches every result through the sum.
template <class T>
HWY_INLINE Pack<T> RowMaximum(const T* row, int64_t width) {
  using V = Pack<T>;
  V maximum = V::Splat(kMasked<T>);
  for (int64_t i = 0; i < width; i += V::kLanes) {
    maximum = hn::Max(maximum.raw, V::Load(row + i, width - i, kMasked<T>).raw);
  }
  return hn::MaxOfLanes(typename V::Tag(), maximum.raw);
}

// The sum of exp(x - maximum). With kKeep, the terms are written to `terms`.
template <bool kKeep, class T>
HWY_INLINE double SumOfExponentials(const T* row, int64_t width, Pack<T> maximum, T* terms) {
  using V = Pack<T>;
  // Only a few terms are added at the precision of T.
  constexpr int64_t kBlock = 32 * V::kLanes;
  double total = 0;
  for (int64_t start = 0; start < width; start += kBlock) {
    V sum = 0;
    for (int64_t i = start; i < std::min(start + kBlock, width); i += V::kLanes) {
      const V term = MathExp(V::Load(row + i, width - i, kMasked<T>) - maximum);
      if constexpr (kKeep) term.Store(terms + i, width - i);
      sum = sum + term;
    }
    total += hn::GetLane(hn::SumOfLanes(typename V::Tag(), sum.raw));
  }
  return total;
}

template <class T>
void Softmax(const T* row, int64_t width, T* result) {
  using V = Pack<T>;
  const V scale = 1 / SumOfExponentials<true>(row, width, RowMaximum(row, width), result);
  for (int64_t i = 0; i < width; i += V::kLanes) (V::Load(result + i, width - i) * scale).Store(result + i, width - i);
}

template <class T>
void LogSoftmax(const T* row, int64_t width, T* result) {
  using V = Pack<T>;
  const V maximum = RowMaximum(row, width);
  const V log_sum = MathLog(V(SumOfExponentials<false>(row, width, maximum, result)));
  for (int64_t i = 0; i < width; i += V::kLanes) {
    (V::Load(row + i, width - i) - maximum - log_sum).Store(result + i, width - i);
  }
}

void Install(SimdKernels& kernels) {
  kernels.f32.softmax = Softmax<float>;
  kernels.f64.softmax = Softmax<double>;
  kernels.f32.log_softmax = LogSoftmax<float>;
  kernels.f64.log_softmax = LogSoftmax<double>;
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::internal {

HWY_EXPORT(Install);
void AddSoftmax(SimdKernels& kernels) { HWY_DYNAMIC_DISPATCH(Install)(kernels); }

}  // namespace spool::internal
#endif
