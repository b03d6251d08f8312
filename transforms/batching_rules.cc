// The batching rules of the built-in ops.
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/op_list.h>
#include <spool/transforms/batching.h>

#include <algorithm>
#include <array>

namespace spool::internal {
namespace {

int HighestRank(const BatchedOp& op) {
  int rank = 0;
  for (int i = 0; i < op.num_inputs(); ++i) rank = std::max(rank, op.shape(i).size());
  return rank;
}

// Merges `axis` with the next.
Tensor Merged(const Tensor& x, int64_t axis) { return Flatten(x, axis, axis + 1); }

// Splits `axis` into [outer, inner].
Tensor Unmerged(const Tensor& x, int64_t axis, int64_t outer, int64_t inner) {
  if (x.rank() <= axis) return x;  // It failed.
  return Reshape(x, x.shape().First(axis).Then({outer, inner}).Then(x.shape().From(axis + 1)));
}

bool Broadcasting(const BatchedOp& op, absl::Span<Tensor> outputs) {
  OpCall call(op.def());
  for (int i = 0; i < op.num_inputs(); ++i) call.Add(op.Aligned(i, HighestRank(op)));
  call.SetAll(op.attrs()).Run(outputs);
  return true;
}

Axes OneLater(Axes axes) {
  for (int64_t& axis : axes) ++axis;
  return axes;
}

// For an op that treats the axes which its attributes do not name alike: the batch is one more of those.
bool OneMoreAxis(const BatchedOp& op, absl::Span<Tensor> outputs) {
  OpCall call(op.def());
  for (int i = 0; i < op.num_inputs(); ++i) call.Add(op.Expanded(i));
  call.SetAll(op.attrs());
  const auto has = [&](const AttrKey& key) { return op.attrs().Find(key) != nullptr; };
  if (has(attr::kAxis)) call.Set(attr::kAxis, op.attr(attr::kAxis) + 1);
  if (has(attr::kAxes)) call.Set(attr::kAxes, OneLater(op.attr(attr::kAxes)));
  if (has(attr::kOrder)) call.Set(attr::kOrder, Axes(0).Then(OneLater(op.attr(attr::kOrder))));
  if (has(attr::kShape)) call.Set(attr::kShape, Shape(op.size()).Then(op.attr(attr::kShape)));
  call.Run(outputs);
  return true;
}

bool BatchBroadcastTo(const BatchedOp& op, absl::Span<Tensor> outputs) {
  const Shape& shape = op.attr(attr::kShape);
  outputs[0] = BroadcastTo(op.Aligned(0, shape.size()), Shape(op.size()).Then(shape));
  return true;
}

// The rules below keep an input that the examples share in one piece. Expanding it would cost nothing now, but its
// gradient would then be made once for each example before it is summed.

bool BatchGather(const BatchedOp& op, absl::Span<Tensor> outputs) {
  if (op.batched(0)) return OneMoreAxis(op, outputs);
  const int64_t axis = op.attr(attr::kAxis);
  const Tensor indices = Merged(MoveAxis(op.input(1), 0, axis), axis);
  const Tensor gathered = OpCall(ops::kGather, op.input(0), indices).SetAll(op.attrs()).Run();
  outputs[0] = MoveAxis(Unmerged(gathered, axis, op.size(), op.shape(1)[axis]), axis, 0);
  return true;
}

bool BatchMatMul(const BatchedOp& op, absl::Span<Tensor> outputs) {
  const Tensor a = op.Aligned(0, HighestRank(op));
  const Tensor b = op.Aligned(1, HighestRank(op));
  // MatMul makes one product of a batch on the left and a single matrix on the right.
  outputs[0] = a.rank() == 2 ? Transpose(MatMul(Transpose(b), Transpose(a))) : MatMul(a, b);
  return true;
}

bool BatchLinear(const BatchedOp& op, absl::Span<Tensor> outputs) {
  const bool has_bias = op.num_inputs() == 3;
  if (op.batched(1) || (has_bias && op.batched(2))) return false;
  outputs[0] = Linear(op.input(0), op.input(1), has_bias ? op.input(2) : Tensor());
  return true;
}

bool BatchNormalize(const BatchedOp& op, absl::Span<Tensor> outputs) {
  if (op.batched(1) || op.batched(2) || op.attr(attr::kAcrossBatch)) return false;
  OpCall call(op.def(), op.input(0), op.input(1), op.input(2));
  call.SetAll(op.attrs()).Set(attr::kAxis, op.attr(attr::kAxis) + 1).Run(outputs);
  return true;
}

// With shared weights, the examples are more images. Otherwise each is a group of channels of its own.
bool BatchConvolution(const BatchedOp& op, absl::Span<Tensor> outputs) {
  const int64_t size = op.size();
  const bool gives_weights = &op.def() == &ops::kConvWeightGrad;
  const bool as_images = !gives_weights && !op.batched(1);
  if (size == 0 && !as_images) return false;
  const auto channels = [&](int i) { return Merged(MoveAxis(op.Expanded(i), 0, 1), 1); };
  OpCall call(op.def());
  if (as_images) {
    call.Add(Merged(op.input(0), 0)).Add(op.input(1)).SetAll(op.attrs());
  } else {
    call.Add(channels(0)).Add(gives_weights ? channels(1) : Merged(op.Expanded(1), 0)).SetAll(op.attrs());
    call.Set(attr::kGroups, op.attr(attr::kGroups) * size);
  }
  const int axis = as_images || gives_weights ? 0 : 1;
  const Shape& shape = op.attr(attr::kShape);
  if (!shape.empty()) call.Set(attr::kShape, shape.With(axis, size * shape[axis]));
  const Tensor merged = call.Run();
  outputs[0] = MoveAxis(Unmerged(merged, axis, size, as_images ? op.shape(0)[0] : merged.dim(axis) / size), axis, 0);
  return true;
}

constexpr auto kRules = [] {
  using namespace ops;  // NOLINT(google-build-using-namespace): the table is easier to read without the prefix.
  std::array<BatchRule, kNumBuiltInOps> table = {};
  // clang-format off
  for (const int id : {kCastId, kToDeviceId, kStopGradientId, kCheckDivisorId,
                       kReshapeId, kPermuteId, kSliceId, kUnsliceId, kConcatId,
                       kSumId, kMeanId, kMaxId, kMinId, kArgMaxId, kArgMinId, kArgSortId,
                       kCumSumId, kCumProdId, kLogCumSumExpId, kRecurrenceId, kScatterId, kScatterAddId,
                       kCholeskyId, kEighId, kQrId, kSvdId,
                       kSolveId, kSolveTriangularId, kDetId, kLogAbsDetId, kCofactorsId,
                       kMaxPoolId, kAvgPoolId, kAvgPoolGradId,
                       kSoftmaxId, kSoftmaxGradId, kLogSoftmaxId, kLogSoftmaxGradId, kClassLossId, kClassLossGradId,
                       kAttentionId, kAttentionGradId}) {
    // clang-format on
    table[id] = OneMoreAxis;
  }
  table[kBroadcastToId] = BatchBroadcastTo;
  table[kGatherId] = BatchGather;
  table[kMatMulId] = BatchMatMul;
  table[kLinearId] = BatchLinear;
  table[kNormalizeId] = BatchNormalize;
  table[kConvId] = table[kConvInputGradId] = table[kConvWeightGradId] = BatchConvolution;
  return table;
}();

}  // namespace

BatchRule FindBatchRule(const OpDef& def) {
  if (def.batching != nullptr) return def.batching;
  if (def.op_class == OpClass::kElementwise) return Broadcasting;
  return def.id < ops::kNumBuiltInOps ? kRules[def.id] : nullptr;
}

}  // namespace spool::internal
