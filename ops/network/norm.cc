#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/norm.h>
#include <spool/ops/op_list.h>
#include <spool/ops/reduce.h>
#include <spool/ops/shape_rules.h>
#include <spool/ops/statistics.h>

#include <cmath>

namespace spool {
namespace {

using internal::Invalid;
using internal::kKeep;
using internal::PublicCall;

absl::Status NormalizeShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& x = op.input(0);
  const int64_t axis = op.attr(attr::kAxis);
  const int64_t groups = op.attr(attr::kGroups);
  SPOOL_RETURN_IF_ERROR(internal::CheckAxis(x, axis));
  SPOOL_RETURN_IF_ERROR(internal::CheckFloating(x));
  if (!(op.attr(attr::kEps) >= 0)) return Invalid("eps must not be negative, but it is ", op.attr(attr::kEps));
  if (groups < 1 || x.dim(axis) % groups != 0)
    return Invalid("the channels of ", x, " do not divide into ", groups, " groups");
  if (op.attr(attr::kAcrossBatch) && x.dim(axis) > groups)
    return Invalid("across a batch, a group must be one channel");
  const TensorSpec channels{Widened(x.dtype()), x.dim(axis)};
  for (int i = 1; i < 3; ++i) {
    const TensorSpec& wanted = i == 2 && &op.def() == &ops::kNormalizeGrad ? x.spec() : channels;
    if (op.input(i).spec() != wanted)
      return Invalid(x, " needs a weight and a bias of ", wanted, ", but got ", op.input(i));
  }
  std::fill(outputs.begin(), outputs.end(), channels);
  outputs[0] = x.spec();
  return absl::OkStatus();
}

// The op's input as [outer, group, channel, inner], normalised.
class Normalized {
 public:
  explicit Normalized(const AbstractOperation& op)
      : op_(op), axes_(op.attr(attr::kAcrossBatch) ? Axes{0, 2, 3} : Axes{2, 3}) {
    const Shape& shape = op.input(0).shape();
    const int64_t axis = op.attr(attr::kAxis);
    const int64_t groups = op.attr(attr::kGroups);
    shape_ = {shape.First(axis).Product(), groups, shape[axis] / groups, shape.From(axis + 1).Product()};
    const Tensor x = Grouped(op.input(0));
    const Tensor centred = op.attr(attr::kCentre) ? internal::Centred(x, axes_) : x;
    // In units of the greatest deviation, the squares stay in range.
    const double floor = std::sqrt(op.attr(attr::kEps));
    const Tensor greatest = x.size() > 0 ? Max(Abs(StopGradient(centred)), axes_, kKeep) : Ones({}, x.dtype());
    unit_ = Clip(Maximum(greatest, floor), 0x1p-1000, 0x1p1000);
    const Tensor scaled = centred / unit_;
    factor_ = Rsqrt(GroupMean(Square(scaled)) + Square(floor / unit_));
    value_ = scaled * factor_;
  }

  Tensor Result() const { return Ungrouped(value_ * PerChannel(op_.input(1)) + PerChannel(op_.input(2))); }

  void Gradients(absl::Span<Tensor> outputs) const {
    const Tensor g = Grouped(op_.input(2));
    const Tensor weighted = g * PerChannel(op_.input(1));
    const Tensor centred = op_.attr(attr::kCentre) ? weighted - GroupMean(weighted) : weighted;
    outputs[0] = Ungrouped((centred - value_ * GroupMean(weighted * value_)) * factor_ / unit_);
    outputs[1] = Cast(Flatten(Sum(g * value_, {0, 3})), op_.input(1).dtype());
    outputs[2] = Cast(Flatten(Sum(g, {0, 3})), op_.input(1).dtype());
  }

 private:
  Tensor Grouped(const Tensor& x) const { return Reshape(Cast(x, DType::kF64), shape_); }
  Tensor Ungrouped(const Tensor& y) const { return Cast(Reshape(y, op_.input(0).shape()), op_.input(0).dtype()); }
  Tensor PerChannel(const Tensor& x) const { return Reshape(x, {shape_[1], shape_[2], 1}); }
  Tensor GroupMean(const Tensor& x) const { return Mean(x, axes_, kKeep); }

  const AbstractOperation& op_;
  Axes axes_;
  Shape shape_;
  Tensor unit_;
  Tensor factor_;
  Tensor value_;
};

void DecomposeNormalize(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  outputs[0] = Normalized(op).Result();
}

void DecomposeNormalizeGrad(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  Normalized(op).Gradients(outputs);
}

bool BatchNormalize(const BatchedOp& op, absl::Span<Tensor> outputs) {
  if (op.batched(1) || op.batched(2) || op.attr(attr::kAcrossBatch)) return false;
  OpCall call(op.def(), op.input(0), op.input(1), op.input(2));
  call.SetAll(op.attrs()).Set(attr::kAxis, op.attr(attr::kAxis) + 1).Run(outputs);
  return true;
}

constexpr OpDef NormalizeOp(const char* name, int id, int outputs, Decomposition decomposition) {
  return {.name = name,
          .id = id,
          .op_class = OpClass::kFused,
          .inputs = 3,
          .outputs = outputs,
          .attrs = {&attr::kAxis, &attr::kGroups, &attr::kAcrossBatch, &attr::kCentre, &attr::kEps},
          .shape_rule = NormalizeShape,
          .decomposition = decomposition,
          .batching = outputs == 1 ? BatchNormalize : nullptr};
}

struct Statistics {
  int axis;
  double eps;
  int64_t groups = 1;
  bool across_batch = false;
  bool centre = true;
};

Tensor Normalize(const char* function, const Tensor& x, const Tensor& weight, const Tensor& bias,
                 const Statistics& over) {
  PublicCall call(function, x);
  if (over.axis < 0 || over.axis >= x.rank()) call.Refuse("cannot normalise ", x, ", which has no axis of channels");
  if (call.failed()) return call.error();
  const DType wide = Widened(x.dtype());
  const auto affine = [&](const Tensor& given, int otherwise) {
    if (!given.defined()) return Full(x.dim(over.axis), otherwise, wide);
    return IsHalf(x.dtype()) ? internal::Widen(given) : given;
  };
  return OpCall(ops::kNormalize, x, affine(weight, 1), affine(bias, 0))
      .Set(attr::kAxis, over.axis)
      .Set(attr::kGroups, over.groups)
      .Set(attr::kAcrossBatch, over.across_batch)
      .Set(attr::kCentre, over.centre)
      .Set(attr::kEps, over.eps)
      .Run();
}

}  // namespace

// (x, weight, bias) -> y. A group of the channels on `axis` has its own statistics, over the later axes, and over the
// earlier ones too if `across_batch`. The weight and bias of f16 and bf16 are f32.
constinit const OpDef ops::kNormalize = NormalizeOp("Normalize", kNormalizeId, 1, DecomposeNormalize);
// (x, weight, the cotangent of y) -> those of (x, weight, bias).
constinit const OpDef ops::kNormalizeGrad = NormalizeOp("NormalizeGrad", kNormalizeGradId, 3, DecomposeNormalizeGrad);

Tensor LayerNorm(const Tensor& x, const Tensor& weight, const Tensor& bias, const NormalizeOptions& options) {
  return Normalize("LayerNorm", x, weight, bias, {.axis = x.rank() - 1, .eps = options.eps});
}

Tensor RmsNorm(const Tensor& x, const Tensor& weight, const RmsNormOptions& options) {
  return Normalize("RmsNorm", x, weight, {}, {.axis = x.rank() - 1, .eps = options.eps, .centre = false});
}

Tensor GroupNorm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias,
                 const NormalizeOptions& options) {
  return Normalize("GroupNorm", x, weight, bias, {.axis = 1, .eps = options.eps, .groups = groups});
}

Tensor BatchNorm(const Tensor& x, const Tensor& weight, const Tensor& bias, const NormalizeOptions& options) {
  PublicCall call("BatchNorm", x);
  if (x.rank() > 1 && x.shape().Without(1).Product() == 1) {
    return call.Refuse("needs more than one value for each channel, but got ", x);
  }
  const Statistics over{.axis = 1, .eps = options.eps, .groups = std::max<int64_t>(x.dim(1), 1), .across_batch = true};
  return Normalize("BatchNorm", x, weight, bias, over);
}

}  // namespace spool
