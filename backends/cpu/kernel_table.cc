
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/device/kernel_table.h>
#include <spool/ops/op_list.h>

#include <array>

namespace spool::internal {
namespace {

constexpr CpuKernel Dense(decltype(CpuKernel::run) run) { return {.run = run}; }
constexpr CpuKernel Strided(decltype(CpuKernel::run) run) { return {.run = run, .takes_strides = true}; }
// For kernels that only move elements, whatever their type.
constexpr CpuKernel Moving(decltype(CpuKernel::run) run) {
  return {.run = run, .takes_strides = true, .takes_halves = true};
}

constexpr auto kKernels = [] {
  using enum ops::PrimitiveId;
  KernelTable<CpuKernel> table;
#define SPOOL_ID(Name, ...) k##Name##Id,
  table.Add({SPOOL_ELEMENTWISE_OPS(SPOOL_ID)}, Strided(ElementwiseKernel));
  table.Add({SPOOL_FACTORISATIONS(SPOOL_ID)}, Dense(FactorisationKernel));
#undef SPOOL_ID
  table.Add({kCastId}, Moving(CastKernel));
  table.Add({kIotaId}, Dense(IotaKernel));
  table.Add({kCheckDivisorId}, Dense(CheckDivisorKernel));
  table.Add({kCheckRangeId}, Dense(CheckRangeKernel));
  table.Add({kAssertId}, Dense(AssertKernel));
  table.Add({kAllFiniteId}, Strided(AllFiniteKernel));
  table.Add({kFlipId}, Moving(FlipKernel));
  table.Add({kUnsliceId}, Moving(UnsliceKernel));
  table.Add({kUpdateSliceId}, Moving(UpdateSliceKernel));
  table.Add({kConcatId}, Moving(ConcatKernel));
  table.Add({kSumId, kMeanId, kMaxId, kMinId}, Strided(ReduceKernel));
  table.Add({kArgMaxId, kArgMinId}, Dense(ArgExtremeKernel));
  table.Add({kArgSortId}, Dense(ArgSortKernel));
  table.Add({kCumSumId, kCumProdId, kLogCumSumExpId, kRecurrenceId}, Dense(CumulativeKernel));
  table.Add({kGatherId}, Moving(GatherKernel));
  table.Add({kScatterId}, Moving(ScatterKernel));
  table.Add({kScatterAddId}, Strided(ScatterKernel));
  table.Add({kMatMulId}, Strided(MatMulKernel));
  table.Add({kLinearId, kFusedLinearId}, Strided(LinearKernel));
  table.Add({kLinearGradId}, Strided(LinearGradKernel));
  table.Add({kConvId, kFusedConvId}, Dense(ConvKernel));
  table.Add({kConvInputGradId}, Dense(ConvInputGradKernel));
  table.Add({kConvWeightGradId}, Dense(ConvWeightGradKernel));
  table.Add({kMaxPoolId}, Dense(MaxPoolKernel));
  table.Add({kAvgPoolId, kAvgPoolGradId}, Dense(AvgPoolKernel));
  table.Add({kSoftmaxId, kLogSoftmaxId}, Dense(SoftmaxKernel));
  table.Add({kSoftmaxGradId, kLogSoftmaxGradId}, Dense(SoftmaxGradKernel));
  table.Add({kClassLossId, kClassLossGradId}, Dense(ClassLossKernel));
  table.Add({kNormalizeId, kNormalizeGradId}, Dense(NormalizeKernel));
  table.Add({kAttentionId, kAttentionGradId}, Strided(AttentionKernel));
  table.Add({kLstmId, kLstmGradId}, Dense(LstmKernel));
  table.Add({kRandomUniformId}, {.run = RandomUniformKernel, .takes_halves = true});
  table.Add({kRandomIntegerId}, Dense(RandomIntegerKernel));
  table.Add({kAdamUpdateId}, {.run = AdamKernel, .takes_halves = true});
  return table;
}();

}  // namespace

absl::Status CallKernel(const CpuKernel& kernel, AbstractContext& cpu, const CpuKernelCall& call) {
  if (call.def().id < ops::kNumBuiltInOps) return kernel.run(call);
  const ContextScope below_transforms(cpu);
  const SealedScope sealed;
  return kernel.run(call);
}

const CpuKernel* FindCpuKernel(const AbstractOperation& op) {
  return op.def().id < ops::kNumBuiltInOps ? kKernels.Find(op) : op.def().cpu_kernel;
}

}  // namespace spool::internal
