#include <spool/backends/cpu/kernel_table.h>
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
  std::array<CpuKernel, ops::kNumBuiltInOps> table = {};
#define SPOOL_ENTRY(Name, ...) table[ops::k##Name##Id] = Strided(ElementwiseKernel);
  SPOOL_ELEMENTWISE_OPS(SPOOL_ENTRY)
#undef SPOOL_ENTRY
  table[ops::kCastId] = Moving(CastKernel);
  table[ops::kIotaId] = Dense(IotaKernel);
  table[ops::kCheckDivisorId] = Dense(CheckDivisorKernel);
  table[ops::kUnsliceId] = Moving(UnsliceKernel);
  table[ops::kConcatId] = Moving(ConcatKernel);
  table[ops::kSumId] = table[ops::kMeanId] = table[ops::kMaxId] = table[ops::kMinId] = Strided(ReduceKernel);
  table[ops::kArgMaxId] = table[ops::kArgMinId] = Dense(ArgExtremeKernel);
  table[ops::kArgSortId] = Dense(ArgSortKernel);
  for (const int id : {ops::kCumSumId, ops::kCumProdId, ops::kLogCumSumExpId, ops::kRecurrenceId}) {
    table[id] = Dense(CumulativeKernel);
  }
  table[ops::kGatherId] = Moving(GatherKernel);
  table[ops::kScatterId] = table[ops::kScatterAddId] = Strided(ScatterKernel);
  table[ops::kMatMulId] = Strided(MatMulKernel);
  table[ops::kLinearId] = Strided(LinearKernel);
  table[ops::kLinearGradId] = Strided(LinearGradKernel);
#define SPOOL_ENTRY(Name) table[ops::k##Name##Id] = Dense(FactorisationKernel);
  SPOOL_FACTORISATIONS(SPOOL_ENTRY)
#undef SPOOL_ENTRY
  table[ops::kConvId] = Dense(ConvKernel);
  table[ops::kConvInputGradId] = Dense(ConvInputGradKernel);
  table[ops::kConvWeightGradId] = Dense(ConvWeightGradKernel);
  table[ops::kMaxPoolId] = Dense(MaxPoolKernel);
  table[ops::kAvgPoolId] = table[ops::kAvgPoolGradId] = Dense(AvgPoolKernel);
  table[ops::kSoftmaxId] = table[ops::kLogSoftmaxId] = Dense(SoftmaxKernel);
  table[ops::kSoftmaxGradId] = table[ops::kLogSoftmaxGradId] = Dense(SoftmaxGradKernel);
  table[ops::kClassLossId] = table[ops::kClassLossGradId] = Dense(ClassLossKernel);
  table[ops::kNormalizeId] = table[ops::kNormalizeGradId] = Dense(NormalizeKernel);
  table[ops::kAttentionId] = table[ops::kAttentionGradId] = Strided(AttentionKernel);
  table[ops::kLstmId] = table[ops::kLstmGradId] = Dense(LstmKernel);
  table[ops::kRandomUniformId] = {.run = RandomUniformKernel, .takes_halves = true};
  table[ops::kRandomIntegerId] = Dense(RandomIntegerKernel);
  return table;
}();

}  // namespace

absl::Status CallKernel(const CpuKernel& kernel, AbstractContext& cpu, const CpuKernelCall& call) {
  if (call.def().id < ops::kNumBuiltInOps) return kernel.run(call);
  const ContextScope below_transforms(cpu);
  const SealedScope sealed;
  return kernel.run(call);
}

const CpuKernel* FindCpuKernel(const OpDef& def) {
  if (def.id >= ops::kNumBuiltInOps) return def.cpu_kernel;
  return kKernels[def.id].run != nullptr ? &kKernels[def.id] : nullptr;
}

}  // namespace spool::internal
