#include <spool/backends/cuda/launchers/launchers.h>

namespace spool::internal::cuda {

Launcher FindLauncher(const OpDef& def) {
  if (IsBuiltInElementwise(def)) return LaunchElementwise;
  // clang-format off
  switch (def.id) {
    case ops::kCastId: return LaunchCast;
    case ops::kIotaId: return LaunchIota;
    case ops::kCheckDivisorId: return LaunchCheckDivisor;
    case ops::kUnsliceId: return LaunchUnslice;
    case ops::kConcatId: return LaunchConcat;
    case ops::kSumId: case ops::kMeanId: case ops::kMaxId: case ops::kMinId: return LaunchReduce;
    case ops::kArgMaxId: case ops::kArgMinId: return LaunchArgExtreme;
    case ops::kArgSortId: return LaunchArgSort;
    case ops::kCumSumId: case ops::kCumProdId: case ops::kLogCumSumExpId: case ops::kRecurrenceId:
      return LaunchCumulative;
    case ops::kGatherId: return LaunchGather;
    case ops::kScatterId: case ops::kScatterAddId: return LaunchScatter;
    case ops::kMatMulId: return LaunchMatMul;
    case ops::kLinearId: return LaunchLinear;
    case ops::kLinearGradId: return LaunchLinearGrad;
    case ops::kConvId: case ops::kConvInputGradId: case ops::kConvWeightGradId: return LaunchConv;
    case ops::kMaxPoolId: case ops::kAvgPoolId: case ops::kAvgPoolGradId: return LaunchPool;
    case ops::kSoftmaxId: case ops::kSoftmaxGradId: case ops::kLogSoftmaxId: case ops::kLogSoftmaxGradId:
      return LaunchSoftmax;
    case ops::kClassLossId: case ops::kClassLossGradId: return LaunchClassLoss;
    case ops::kNormalizeId: case ops::kNormalizeGradId: return LaunchNormalize;
    case ops::kAttentionId: case ops::kAttentionGradId: return LaunchAttention;
    case ops::kRandomUniformId: case ops::kRandomIntegerId: return LaunchDraw;
    default: return nullptr;
  }
  // clang-format on
}

}  // namespace spool::internal::cuda
