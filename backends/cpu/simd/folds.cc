// The inner loops of Sum, Max and Min. They are plain C++, shaped for the compiler to vectorise, and so give the same
// bits on every instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spool/backends/cpu/simd/folds.cc"
#include <hwy/foreach_target.h>
// Everything below is compiled once for each instruction set.
#include <spool/backends/cpu/simd/dispatch.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

template <Fold kFold, class Sum>
HWY_INLINE Sum Combine(Sum a, Sum b) {
  if constexpr (kFold == Fold::kSum) return a + b;
  const bool wins = kFold == Fold::kMax ? b > a : b < a;
  return (wins | (b != b)) ? b : a;  // Only NaN is unequal to itself.
}

template <Fold kFold, class T, class Sum>
HWY_INLINE void FoldRows(const T* HWY_RESTRICT input, int64_t rows, int64_t width, Sum* HWY_RESTRICT sums) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < width; ++i) sums[i] = Combine<kFold>(sums[i], static_cast<Sum>(input[row * width + i]));
  }
}

template <Fold kFold, class T>
void FoldColumns(const void* input, int64_t rows, int64_t width, void* accumulators) {
  using Sum = std::conditional_t<std::is_floating_point_v<T>, double, int64_t>;
  const auto* in = static_cast<const T*>(input);
  auto* sums = static_cast<Sum*>(accumulators);
  if (width > 1) return FoldRows<kFold>(in, rows, width, sums);

  // A long column is folded as a matrix of this width first.
  constexpr int64_t kLanes = 32;
  Sum total = sums[0];
  if (rows >= kLanes) {
    Sum lanes[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) lanes[i] = static_cast<Sum>(in[i]);
    FoldRows<kFold>(in + kLanes, rows / kLanes - 1, kLanes, lanes);
    FoldRows<kFold>(lanes + 16, 1, 16, lanes);
    FoldRows<kFold>(lanes + 4, 3, 4, lanes);
    FoldRows<kFold>(lanes, 4, 1, &total);
  }
  FoldRows<kFold>(in + rows / kLanes * kLanes, rows % kLanes, 1, &total);
  sums[0] = total;
}

template <class T>
void InstallFor(SimdKernels& kernels, DType dtype) {
  const auto column = static_cast<int>(dtype);
  kernels.folds[static_cast<int>(Fold::kSum)][column] = FoldColumns<Fold::kSum, T>;
  kernels.folds[static_cast<int>(Fold::kMax)][column] = FoldColumns<Fold::kMax, T>;
  kernels.folds[static_cast<int>(Fold::kMin)][column] = FoldColumns<Fold::kMin, T>;
}

void Install(SimdKernels& kernels) {
  InstallFor<uint8_t>(kernels, DType::kBool);
  InstallFor<uint8_t>(kernels, DType::kU8);
  InstallFor<int32_t>(kernels, DType::kI32);
  InstallFor<int64_t>(kernels, DType::kI64);
  InstallFor<float>(kernels, DType::kF32);
  InstallFor<double>(kernels, DType::kF64);
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::internal {

SPOOL_DISPATCH(AddFolds)

}  // namespace spool::internal
#endif
