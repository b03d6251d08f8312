#include <spool/abstract/op_call.h>
#include <spool/abstract/public_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/conv.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/shape_rules.h>
#include <spool/ops/windows.h>

namespace spool {
namespace {

using internal::ForEachSpatialAxis;
using internal::Invalid;
using internal::PublicCall;

absl::Status ConvolvedShape(const AbstractOperation& op, const Shape& x, const Shape& weight, Shape& result) {
  SPOOL_RETURN_IF_ERROR(internal::CheckSameDTypes(op));
  SPOOL_RETURN_IF_ERROR(internal::CheckFloating(op.input(0)));
  const auto refuse = [&](const auto&... why) {
    const DType dtype = op.input(0).dtype();
    return Invalid("cannot convolve ", dtype, x, " with ", dtype, weight, ": ", why...);
  };
  if (x.size() < 3 || x.size() > 2 + internal::kMaxSpatialAxes || x.size() != weight.size()) {
    return refuse("they must be [batch, in, ...] and [out, in / groups, ...], with the same 1 to 3 spatial axes");
  }
  const int64_t groups = op.attr(attr::kGroups);
  if (groups < 1 || x[1] % groups != 0 || weight[0] % groups != 0) {
    return refuse("the channels do not divide into ", groups, " groups");
  }
  if (x[1] / groups != weight[1]) {
    return refuse("the input has ", x[1] / groups, " channels in a group, and the weight takes ", weight[1]);
  }
  internal::Windows windows;
  if (const absl::Status fit = windows.Resolve(x, weight.From(2), op.attrs()); !fit.ok()) return refuse(fit.message());
  result = Shape{x[0], weight[0]}.Then(windows.output);
  return absl::OkStatus();
}

absl::Status ConvShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  outputs[0].dtype = op.input(0).dtype();
  return ConvolvedShape(op, op.input(0).shape(), op.input(1).shape(), outputs[0].shape);
}

absl::Status GradShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const bool of_input = &op.def() == &ops::kConvInputGrad;
  const Shape& wanted = op.attr(attr::kShape);
  const Tensor& cotangent = op.input(of_input ? 0 : 1);
  const Shape& other = op.input(of_input ? 1 : 0).shape();
  Shape convolved;
  SPOOL_RETURN_IF_ERROR(CheckShape(wanted));
  SPOOL_RETURN_IF_ERROR(ConvolvedShape(op, of_input ? wanted : other, of_input ? other : wanted, convolved));
  if (convolved != cotangent.shape()) return Invalid("the convolution gives ", convolved, ", but got ", cotangent);
  outputs[0] = {cotangent.dtype(), wanted};
  return absl::OkStatus();
}

constexpr OpDef Convolution(const char* name, int id, ShapeRule rule, const AttrKey* result_shape) {
  return {.name = name,
          .id = id,
          .op_class = OpClass::kBilinear,
          .inputs = 2,
          .attrs = {&attr::kStride, &attr::kPadding, &attr::kDilation, &attr::kGroups, result_shape},
          .shape_rule = rule};
}

}  // namespace

// The three partial derivatives of Sum(Conv(x, weight) * y), so each one's rule needs only the other two.
// (x, weight) -> y.
constinit const OpDef ops::kConv = Convolution("Conv", kConvId, ConvShape, nullptr);
// (y, weight) -> x.
constinit const OpDef ops::kConvInputGrad = Convolution("ConvInputGrad", kConvInputGradId, GradShape, &attr::kShape);
// (x, y) -> weight.
constinit const OpDef ops::kConvWeightGrad = Convolution("ConvWeightGrad", kConvWeightGradId, GradShape, &attr::kShape);

Tensor Conv(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  const int spatial = x.rank() - 2;
  return OpCall(ops::kConv, x, weight)
      .Set(attr::kStride, ForEachSpatialAxis(options.stride, spatial))
      .Set(attr::kPadding, ForEachSpatialAxis(options.padding, spatial))
      .Set(attr::kDilation, ForEachSpatialAxis(options.dilation, spatial))
      .Set(attr::kGroups, options.groups)
      .Run();
}

Tensor Conv(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  PublicCall call("Conv");
  Tensor y = Conv(x, weight, options);
  if (!bias.defined() || CarriesError(y)) return y;
  call.Require(bias);
  const TensorSpec wanted{y.dtype(), y.dim(1)};
  if (bias.spec() != wanted) call.Refuse("the weight ", weight, " needs a bias of ", wanted, ", but got ", bias);
  if (call.failed()) return call.error();
  return std::move(y) + Reshape(bias, Shape::Filled(x.rank() - 1, 1).With(0, bias.size()));
}

}  // namespace spool
