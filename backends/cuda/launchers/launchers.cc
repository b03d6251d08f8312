#include <spool/backends/cuda/launchers/launchers.h>
#include <spool/backends/device/kernel_table.h>

namespace spool::internal::cuda {
namespace {

bool HasNoKeyLength(const AbstractOperation& op) { return !op.attr(attr::kHasKeyLength); }

constexpr auto kLaunchers = [] {
  using enum ops::PrimitiveId;
  KernelTable<Launcher> table;
#define SPOOL_ID(Name, ...) k##Name##Id,
  table.Add({SPOOL_ELEMENTWISE_OPS(SPOOL_ID)}, LaunchElementwise);
#undef SPOOL_ID
  table.Add({kCastId}, LaunchCast);
  table.Add({kIotaId}, LaunchIota);
  table.Add({kCheckDivisorId}, LaunchCheckDivisor);
  table.Add({kCheckRangeId}, LaunchCheckRange);
  table.Add({kAssertId}, LaunchAssert);
  table.Add({kFlipId}, LaunchFlip);
  table.Add({kUnsliceId}, LaunchUnslice);
  table.Add({kUpdateSliceId}, LaunchUpdateSlice);
  table.Add({kConcatId}, LaunchConcat);
  table.Add({kSumId, kMeanId, kMaxId, kMinId}, LaunchReduce);
  table.Add({kArgMaxId, kArgMinId}, LaunchArgExtreme);
  table.Add({kArgSortId}, LaunchArgSort);
  table.Add({kCumSumId, kCumProdId, kLogCumSumExpId, kRecurrenceId}, LaunchCumulative);
  table.Add({kGatherId}, LaunchGather);
  table.Add({kScatterId, kScatterAddId}, LaunchScatter);
  table.Add({kMatMulId}, LaunchMatMul);
  table.Add({kLinearId}, LaunchLinear);
  table.Add({kLinearGradId}, LaunchLinearGrad);
  table.Add({kConvId, kConvInputGradId, kConvWeightGradId}, LaunchConv);
  table.Add({kMaxPoolId, kAvgPoolId, kAvgPoolGradId}, LaunchPool);
  table.Add({kSoftmaxId, kSoftmaxGradId, kLogSoftmaxId, kLogSoftmaxGradId}, LaunchSoftmax);
  table.Add({kClassLossId, kClassLossGradId}, LaunchClassLoss);
  table.Add({kNormalizeId, kNormalizeGradId}, LaunchNormalize);
  table.Add({kAttentionId, kAttentionGradId}, LaunchAttention, HasNoKeyLength);
  table.Add({kRandomUniformId, kRandomIntegerId}, LaunchDraw);
  table.Add({kAdamUpdateId}, LaunchAdam);
  return table;
}();

}  // namespace

Launcher FindLauncher(const AbstractOperation& op) {
  const Launcher* found = kLaunchers.Find(op);
  return found != nullptr ? *found : nullptr;
}

}  // namespace spool::internal::cuda
