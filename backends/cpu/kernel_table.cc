
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/device/kernel_table.h>
#include <spool/ops/op_list.h>

#include <array>

namespace spool::internal {
namespace {

using Run = decltype(CpuKernel::run);

// Its inputs have no gaps, and are in f32 if they were in f16 or bf16.
constexpr CpuKernel Dense(Run run, const KernelLayout* layout = nullptr) { return {.run = run, .layout = layout}; }
constexpr CpuKernel Strided(Run run) { return {.run = run, .takes_strides = true}; }
// It takes any strides and any dtype.
constexpr CpuKernel Direct(Run run, const KernelLayout* layout) {
  return {.run = run, .takes_strides = true, .takes_halves = true, .layout = layout};
}

constexpr auto kKernels = [] {
  using enum ops::PrimitiveId;
  KernelTable<CpuKernel> table;
#define SPOOL_ID(Name, ...) k##Name##Id,
  table.Add({SPOOL_ELEMENTWISE_OPS(SPOOL_ID)}, Direct(ElementwiseKernel, &kLikeAnyInput));
  table.Add({SPOOL_FACTORISATIONS(SPOOL_ID)}, Strided(FactorisationKernel));
#undef SPOOL_ID
  table.Add({kCastId}, Direct(CastKernel, &kLikeFirstInput));
  table.Add({kIotaId}, Dense(IotaKernel));
  table.Add({kCheckDivisorId}, Dense(CheckDivisorKernel));
  table.Add({kCheckRangeId}, Dense(CheckRangeKernel));
  table.Add({kAssertId}, Dense(AssertKernel));
  table.Add({kAllFiniteId}, Strided(AllFiniteKernel));
  table.Add({kFlipId}, Direct(FlipKernel, &kLikeFirstInput));
  table.Add({kUnsliceId}, Direct(UnsliceKernel, &kLikeFirstInput));
  table.Add({kUpdateSliceId}, Direct(UpdateSliceKernel, &kLikeUpdate));
  table.Add({kConcatId}, Direct(ConcatKernel, &kLikeLargestInput));
  table.Add({kPadId}, Direct(PadKernel, &kPadLayout));
  table.Add({kSumId, kMeanId, kMaxId, kMinId, kProdId}, Direct(ReduceKernel, &kLikeFirstInput));
  table.Add({kArgMaxId, kArgMinId}, Dense(ArgExtremeKernel, &kAllLikeFirstInput));
  table.Add({kArgSortId}, Direct(ArgSortKernel, &kAllLikeFirstInput));
  table.Add({kCumSumId, kCumProdId, kLogCumSumExpId, kRecurrenceId}, Dense(CumulativeKernel, &kAllLikeFirstInput));
  table.Add({kGatherId}, Direct(GatherKernel, &kLikeFirstInput));
  table.Add({kScatterId, kScatterAddId}, Direct(ScatterKernel, &kLikeUpdate));
  table.Add({kMatMulId}, Direct(MatMulKernel, nullptr));
  table.Add({kLinearId, kFusedLinearId}, Direct(LinearKernel, nullptr));
  table.Add({kLinearGradId}, Direct(LinearGradKernel, nullptr));
  table.Add({kConvId, kFusedConvId}, Dense(ConvKernel, &kConvLayout));
  table.Add({kConvInputGradId}, Dense(ConvInputGradKernel, &kConvLayout));
  table.Add({kConvWeightGradId}, Dense(ConvWeightGradKernel, &kConvWeightGradLayout));
  table.Add({kMaxPoolId}, Dense(MaxPoolKernel, &kPoolingLayout));
  table.Add({kMaxPoolGradId}, Dense(MaxPoolGradKernel, &kPoolingLayout));
  table.Add({kAvgPoolId, kAvgPoolGradId}, Dense(AvgPoolKernel, &kPoolingLayout));
  table.Add({kLogSumExpId, kSoftmaxId, kLogSoftmaxId, kSoftmaxGradId, kLogSoftmaxGradId},
            Dense(SoftmaxKernel, &kLinesLayout));
  table.Add({kClassLossId, kClassLossGradId}, Dense(ClassLossKernel, &kLinesLayout));
  table.Add({kNormalizeId}, Dense(NormalizeKernel, &kNormalizeLayout));
  table.Add({kNormalizeGradId}, Dense(NormalizeKernel, &kNormalizeGradLayout));
  table.Add({kAttentionId}, Direct(AttentionKernel, nullptr));
  table.Add({kAttentionGradId}, Strided(AttentionKernel));
  table.Add({kLstmId, kLstmGradId}, Dense(LstmKernel));
  table.Add({kGruId, kGruGradId}, Dense(GruKernel));
  table.Add({kRandomUniformId}, {.run = RandomUniformKernel, .takes_halves = true});
  table.Add({kRandomIntegerId}, Dense(RandomIntegerKernel));
  table.Add({kAdamUpdateId}, {.run = AdamKernel, .takes_halves = true});
  table.Add({kComplexProductId}, Dense(ComplexProductKernel), RepeatsInWholeRuns);
  return table;
}();

}  // namespace

absl::Status CallKernel(const CpuKernel& kernel, AbstractContext& cpu, const CpuKernelCall& call) {
  // The ops that only programs have need no shape rule.
  if (call.def().id < ops::kNumBuiltInOps || call.def().shape_rule == nullptr) return kernel.run(call);
  const ContextScope below_transforms(cpu);
  const SealedScope sealed;
  return kernel.run(call);
}

const CpuKernel* FindCpuKernel(const AbstractOperation& op) {
  return op.def().id < ops::kNumBuiltInOps ? kKernels.Find(op) : op.def().cpu_kernel;
}

}  // namespace spool::internal
