// Which kernel computes which op on the CPU.
#pragma once

#include <spool/abstract/context.h>
#include <spool/backends/around_axis.h>
#include <spool/backends/cpu/kernel.h>

namespace spool::internal {

// Null for an op without one: a view, an op on variables, or one that is only decomposed.
const CpuKernel* FindCpuKernel(const OpDef& def);

// Runs `kernel`. A user's may use tensors of its own: their ops run in `cpu`, where a tracked one is refused.
absl::Status CallKernel(const CpuKernel& kernel, AbstractContext& cpu, const CpuKernelCall& call);

// The kernels, each defined in kernels/.
absl::Status ElementwiseKernel(const CpuKernelCall& call);
absl::Status CastKernel(const CpuKernelCall& call);
absl::Status IotaKernel(const CpuKernelCall& call);
absl::Status CheckDivisorKernel(const CpuKernelCall& call);
absl::Status UnsliceKernel(const CpuKernelCall& call);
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
absl::Status AvgPoolKernel(const CpuKernelCall& call);
absl::Status SoftmaxKernel(const CpuKernelCall& call);
absl::Status SoftmaxGradKernel(const CpuKernelCall& call);
absl::Status ClassLossKernel(const CpuKernelCall& call);
absl::Status NormalizeKernel(const CpuKernelCall& call);
absl::Status AttentionKernel(const CpuKernelCall& call);
absl::Status LstmKernel(const CpuKernelCall& call);
absl::Status RandomUniformKernel(const CpuKernelCall& call);
absl::Status RandomIntegerKernel(const CpuKernelCall& call);

// Calls `visit` with a float or a double, whichever `dtype` stands for.
template <class Visit>
decltype(auto) WithFloatType(DType dtype, Visit visit) {
  return dtype == DType::kF32 ? visit(float{}) : visit(double{});
}

// The same for any dtype but f16 and bf16.
template <class Visit>
decltype(auto) WithArithmeticType(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::kBool: return visit(bool{});
    case DType::kU8: return visit(uint8_t{});
    case DType::kI32: return visit(int32_t{});
    case DType::kI64: return visit(int64_t{});
    default: return WithFloatType(dtype, visit);
  }
}

}  // namespace spool::internal
