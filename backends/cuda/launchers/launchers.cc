#include <spool/backends/cuda/launchers/launchers.h>
#include <spool/backends/device/kernel_table.h>

namespace spool::internal::cuda {
namespace {

bool HasNoKeyLength(const AbstractOperation& op) { return !op.attr(attr::kHasKeyLength); }

Dims LikeInputs(Job&, const AbstractOperation& op, const TensorSpec& result) {
  SmallVector<Array, 3> inputs;
  for (int i = 0; i < op.num_inputs(); ++i) inputs.emplace_back(op.input(i));
  return StridesIn(result.shape, OrderOf({&inputs[0], inputs.size()}, result.shape));
}

Dims LikeFirstInput(Job&, const AbstractOperation& op, const TensorSpec& result) {
  const bool comparable = op.input(0).rank() == result.shape.size();
  return comparable ? StridesIn(result.shape, OrderOf(Array(op.input(0)))) : DenseStrides(result.shape);
}

Dims WithAlignedRows(Job&, const AbstractOperation&, const TensorSpec& result) { return AlignedRows(result); }

Dims LayOutNorm(Job& job, const AbstractOperation& op, const TensorSpec& result) {
  return op.attr(attr::kAcrossBatch) ? LikeFirstInput(job, op, result) : DenseStrides(result.shape);
}

Dims LayOutClassLoss(Job&, const AbstractOperation& op, const TensorSpec& result) {
  return &op.def() == &ops::kClassLossGrad ? StridesOfLogitsGradient(Array(op.input(0))) : DenseStrides(result.shape);
}

constexpr auto kLaunchers = [] {
  using enum ops::PrimitiveId;
  KernelTable<Launcher> table;
#define SPOOL_ID(Name, ...) k##Name##Id,
  table.Add({SPOOL_ELEMENTWISE_OPS(SPOOL_ID)}, {LaunchElementwise, LikeInputs});
#undef SPOOL_ID
  table.Add({kTimesSlopeId}, {LaunchTimesSlope, LikeInputs});
  table.Add({kCastId}, {LaunchCast, LikeInputs});
  table.Add({kIotaId}, {LaunchIota});
  table.Add({kCheckDivisorId}, {LaunchCheckDivisor});
  table.Add({kCheckRangeId}, {LaunchCheckRange});
  table.Add({kAssertId}, {LaunchAssert});
  table.Add({kAllFiniteId}, {LaunchAllFinite});
  table.Add({kTrackMomentsId}, {LaunchTrackMoments});
  table.Add({kFlipId}, {LaunchFlip});
  table.Add({kUnsliceId}, {LaunchUnslice});
  table.Add({kUpdateSliceId}, {LaunchUpdateSlice});
  table.Add({kConcatId}, {LaunchConcat});
  table.Add({kSumId, kMeanId, kMaxId, kMinId}, {LaunchReduce});
  table.Add({kArgMaxId, kArgMinId}, {LaunchArgExtreme});
  table.Add({kArgSortId}, {LaunchArgSort});
  table.Add({kCumSumId, kCumProdId, kLogCumSumExpId, kRecurrenceId}, {LaunchCumulative});
  table.Add({kGatherId}, {LaunchGather});
  table.Add({kScatterId, kScatterAddId}, {LaunchScatter});
  table.Add({kMatMulId}, {LaunchMatMul, WithAlignedRows});
  table.Add({kLinearId}, {LaunchLinear, WithAlignedRows});
  table.Add({kLinearGradId}, {LaunchLinearGrad});
  table.Add({kConvId, kConvInputGradId, kConvWeightGradId}, {LaunchConv, LayOutConv});
  table.Add({kMaxPoolId, kMaxPoolGradId, kAvgPoolId, kAvgPoolGradId}, {LaunchPool, LikeFirstInput});
  table.Add({kSoftmaxId, kSoftmaxGradId, kLogSoftmaxId, kLogSoftmaxGradId}, {LaunchSoftmax});
  table.Add({kClassLossId, kClassLossGradId}, {LaunchClassLoss, LayOutClassLoss});
  table.Add({kNormalizeId, kNormalizeGradId}, {LaunchNormalize, LayOutNorm});
  table.Add({kAttentionId, kAttentionGradId}, {LaunchAttention, LayOutAttention}, HasNoKeyLength);
  table.Add({kRandomUniformId, kRandomNormalId, kRandomIntegerId}, {LaunchDraw});
  table.Add({kAdamUpdateId}, {LaunchAdam});
  return table;
}();

}  // namespace

const Launcher* FindLauncher(const AbstractOperation& op) { return kLaunchers.Find(op); }

}  // namespace spool::internal::cuda
