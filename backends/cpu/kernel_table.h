// Which kernel computes which op on the CPU.
#pragma once

#include <spool/abstract/context.h>
#include <spool/backends/cpu/layout.h>

#include <cstdlib>

namespace spool::internal {

// Null for an op without one: a view, an op on variables, or one that is only decomposed.
const CpuKernel* FindCpuKernel(const AbstractOperation& op);

// Runs `kernel`. A user's may use tensors of its own: their ops run in `cpu`, where a tracked one is refused.
absl::Status CallKernel(const CpuKernel& kernel, AbstractContext& cpu, const CpuKernelCall& call);

// The kernels, each defined in kernels/.
absl::Status ElementwiseKernel(const CpuKernelCall& call);
absl::Status CastKernel(const CpuKernelCall& call);
absl::Status IotaKernel(const CpuKernelCall& call);
absl::Status CheckDivisorKernel(const CpuKernelCall& call);
absl::Status CheckRangeKernel(const CpuKernelCall& call);
absl::Status AssertKernel(const CpuKernelCall& call);
absl::Status AllFiniteKernel(const CpuKernelCall& call);
absl::Status FlipKernel(const CpuKernelCall& call);
absl::Status UpdateSliceKernel(const CpuKernelCall& call);
absl::Status UnsliceKernel(const CpuKernelCall& call);
absl::Status PadKernel(const CpuKernelCall& call);
absl::Status ConcatKernel(const CpuKernelCall& call);
absl::Status ReduceKernel(const CpuKernelCall& call);
absl::Status ArgExtremeKernel(const CpuKernelCall& call);
absl::Status ArgSortKernel(const CpuKernelCall& call);
absl::Status CumulativeKernel(const CpuKernelCall& call);
absl::Status GatherKernel(const CpuKernelCall& call);
absl::Status ScatterKernel(const CpuKernelCall& call);
absl::Status MatMulKernel(const CpuKernelCall& call);
absl::Status LinearKernel(const CpuKernelCall& call);
absl::Status LinearGradKernel(const CpuKernelCall& call);
absl::Status FactorisationKernel(const CpuKernelCall& call);
absl::Status ConvKernel(const CpuKernelCall& call);
absl::Status ConvInputGradKernel(const CpuKernelCall& call);
absl::Status ConvWeightGradKernel(const CpuKernelCall& call);
absl::Status MaxPoolKernel(const CpuKernelCall& call);
absl::Status MaxPoolGradKernel(const CpuKernelCall& call);
absl::Status AvgPoolKernel(const CpuKernelCall& call);
absl::Status SoftmaxKernel(const CpuKernelCall& call);
absl::Status ClassLossKernel(const CpuKernelCall& call);
absl::Status NormalizeKernel(const CpuKernelCall& call);
absl::Status AttentionKernel(const CpuKernelCall& call);
absl::Status LstmKernel(const CpuKernelCall& call);
absl::Status GruKernel(const CpuKernelCall& call);
absl::Status RandomUniformKernel(const CpuKernelCall& call);
absl::Status RandomIntegerKernel(const CpuKernelCall& call);
absl::Status AdamKernel(const CpuKernelCall& call);
absl::Status ComplexProductKernel(const CpuKernelCall& call);

// Whether that one takes the shapes of `op`.
bool RepeatsInWholeRuns(const AbstractOperation& op);

// Their layouts, each defined beside its kernel.
extern const KernelLayout kLikeLargestInput;
extern const KernelLayout kPadLayout;
extern const KernelLayout kLinesLayout;
extern const KernelLayout kNormalizeLayout;
extern const KernelLayout kNormalizeGradLayout;
extern const KernelLayout kPoolingLayout;
extern const KernelLayout kConvLayout;
extern const KernelLayout kConvWeightGradLayout;

// For an update: gives output `i` the elements of input `i`, unless the two are the same memory.
void CopyUnlessInPlace(const CpuKernelCall& call, int i);

// What the ops that only programs have take in place of an input.
inline Tensor AbsentInput() { return Immediate(false, DType::kBool); }

// Null if input `i` is left out or absent.
template <class T>
const T* OptionalInput(const CpuKernelCall& call, int i) {
  return i < call.num_inputs() && call.input(i).dtype() != DType::kBool ? call.in<T>(i) : nullptr;
}

// WithElementType for a kernel that takes only the dtypes for which `kTakes` holds. Its shape rule, and the widening of
// halves, have kept the others from it.
template <bool (*kTakes)(DType), class Visit>
decltype(auto) WithTypeAmong(DType dtype, Visit visit) {
  return WithElementType(dtype, [&]<class T>(T zero) -> decltype(visit(float{})) {
    if constexpr (kTakes(DTypeOf<T>())) return visit(zero);
    std::abort();
  });
}

constexpr bool IsArithmetic(DType dtype) { return !IsHalf(dtype); }
constexpr bool IsNumeric(DType dtype) { return IsArithmetic(dtype) && dtype != DType::kBool; }
constexpr bool IsNativeFloat(DType dtype) { return IsArithmetic(dtype) && IsFloating(dtype); }

// Calls `visit` with a float or a double, whichever `dtype` stands for.
template <class Visit>
decltype(auto) WithFloatType(DType dtype, Visit visit) {
  return WithTypeAmong<IsNativeFloat>(dtype, visit);
}

// The same for any dtype but f16 and bf16.
template <class Visit>
decltype(auto) WithArithmeticType(DType dtype, Visit visit) {
  return WithTypeAmong<IsArithmetic>(dtype, visit);
}

// Calls `visit` with an unsigned integer of the size of `dtype`, for a kernel that only moves elements.
template <class Visit>
decltype(auto) WithBitsOf(DType dtype, Visit visit) {
  switch (SizeOf(dtype)) {
    case 1: return visit(uint8_t{});
    case 2: return visit(uint16_t{});
    case 4: return visit(uint32_t{});
    default: return visit(uint64_t{});
  }
}

}  // namespace spool::internal
