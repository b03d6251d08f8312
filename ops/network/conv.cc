#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/conv.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/network/windows.h>
#include <spool/ops/op_list.h>
#include <spool/ops/rearrange.h>
#include <spool/ops/shape_rules.h>

#include <algorithm>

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
  SPOOL_RETURN_IF_ERROR(internal::CheckShape(wanted));
  SPOOL_RETURN_IF_ERROR(ConvolvedShape(op, of_input ? wanted : other, of_input ? other : wanted, convolved));
  if (convolved != cotangent.shape()) return Invalid("the convolution gives ", convolved, ", but got ", cotangent);
  outputs[0] = {cotangent.dtype(), wanted};
  return absl::OkStatus();
}

// With shared weights, the examples are more images. Otherwise each is a group of channels of its own.
bool BatchConvolution(const BatchedOp& op, absl::Span<Tensor> outputs) {
  const int64_t size = op.size();
  const bool gives_weights = &op.def() == &ops::kConvWeightGrad;
  const bool as_images = !gives_weights && !op.batched(1);
  if (size == 0 && !as_images) return false;
  const auto channels = [&](int i) { return internal::MergeAxes(MoveAxis(op.Expanded(i), 0, 1), 1); };
  OpCall call(op.def());
  if (as_images) {
    call.Add(internal::MergeAxes(op.input(0), 0)).Add(op.input(1)).SetAll(op.attrs());
  } else {
    call.Add(channels(0)).Add(gives_weights ? channels(1) : internal::MergeAxes(op.Expanded(1), 0)).SetAll(op.attrs());
    call.Set(attr::kGroups, op.attr(attr::kGroups) * size);
  }
  const int axis = as_images || gives_weights ? 0 : 1;
  const Shape& shape = op.attr(attr::kShape);
  if (!shape.empty()) call.Set(attr::kShape, shape.With(axis, size * shape[axis]));
  const Tensor merged = call.Run();
  outputs[0] =
      MoveAxis(internal::SplitAxis(merged, axis, size, as_images ? op.shape(0)[0] : merged.dim(axis) / size), axis, 0);
  return true;
}

constexpr OpDef Convolution(const char* name, int id, ShapeRule rule, const AttrKey* result_shape) {
  return {.name = name,
          .id = id,
          .op_class = OpClass::kBilinear,
          .inputs = 2,
          .attrs = {&attr::kStride, &attr::kPadding, &attr::kDilation, &attr::kGroups, result_shape},
          .shape_rule = rule,
          .batching = BatchConvolution,
          .precision = Precision::kProduct};
}

template <class Options>
OpCall& SetWindow(OpCall& call, int spatial, const Options& options) {
  return call.Set(attr::kStride, ForEachSpatialAxis(options.stride, spatial))
      .Set(attr::kPadding, ForEachSpatialAxis(options.padding, spatial))
      .Set(attr::kDilation, ForEachSpatialAxis(options.dilation, spatial))
      .Set(attr::kGroups, options.groups);
}

Tensor WithBias(PublicCall& call, Tensor y, const Tensor& weight, const Tensor& bias) {
  if (!bias.defined() || CarriesError(y)) return y;
  call.Require(bias);
  const TensorSpec wanted{y.dtype(), y.dim(1)};
  if (bias.spec() != wanted) call.Refuse("the weight ", weight, " needs a bias of ", wanted, ", but got ", bias);
  if (call.failed()) return call.error();
  const Tensor per_channel = Reshape(bias, Shape::Filled(y.rank() - 1, 1).With(0, bias.size()));
  return std::move(y) + per_channel;
}

void CheckRanks(PublicCall& call, const Tensor& x, const Tensor& weight) {
  if (x.rank() >= 3 && x.rank() <= 2 + internal::kMaxSpatialAxes && x.rank() == weight.rank()) return;
  call.Refuse("the input ", x, " and weight ", weight, " must each have two axes, then the same 1 to 3 spatial ones");
}

// Gives the option for each spatial axis of `x`.
Dims Checked(PublicCall& call, const char* name, const Dims& option, const Tensor& x, int64_t least) {
  Dims values = ForEachSpatialAxis(option, x.rank() - 2);
  call.Check(internal::CheckWindowOption(name, values, x.rank() - 2, least));
  return values;
}

Tensor ConvToSameSize(const Tensor& x, const Tensor& weight, ConvOptions options) {
  PublicCall call("Conv", x, weight);
  CheckRanks(call, x, weight);
  if (call.failed()) return call.error();
  const Dims kernel = Checked(call, "kernel size", weight.shape().From(2), x, 1);
  const Dims dilation = Checked(call, "dilation", options.dilation, x, 1);
  if (Checked(call, "stride", options.stride, x, 1) != Dims::Filled(kernel.size(), 1) ||
      Checked(call, "padding", options.padding, x, 0) != Dims::Filled(kernel.size(), 0)) {
    call.Refuse("same_padding needs a stride of 1, and no other padding");
  }
  if (call.failed()) return call.error();
  PadWidth odd[internal::kMaxSpatialAxes];
  options.padding = {};
  options.same_padding = false;
  for (int i = 0; i < kernel.size(); ++i) {
    options.padding.push_back((kernel[i] - 1) * dilation[i] / 2);
    odd[i].after = (kernel[i] - 1) * dilation[i] % 2;
  }
  return Conv(Pad(x, absl::MakeSpan(odd, kernel.size())), weight, options);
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
  if (options.same_padding) return ConvToSameSize(x, weight, options);
  OpCall convolve(ops::kConv, x, weight);
  return SetWindow(convolve, x.rank() - 2, options).Run();
}

Tensor Conv(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  PublicCall call("Conv");
  return WithBias(call, Conv(x, weight, options), weight, bias);
}

Tensor ConvTranspose(const Tensor& x, const Tensor& weight, const ConvTransposeOptions& options) {
  PublicCall call("ConvTranspose", x, weight);
  CheckRanks(call, x, weight);
  if (call.failed()) return call.error();
  const Dims sizes = Checked(call, "spatial size", x.shape().From(2), x, 1);
  const Dims kernel = Checked(call, "kernel size", weight.shape().From(2), x, 1);
  const Dims stride = Checked(call, "stride", options.stride, x, 1);
  const Dims padding = Checked(call, "padding", options.padding, x, 0);
  const Dims dilation = Checked(call, "dilation", options.dilation, x, 1);
  const Dims extra = Checked(call, "output_padding", options.output_padding, x, 0);
  if (x.dim(1) != weight.dim(0)) call.Refuse("the weight ", weight, " needs ", weight.dim(0), " channels, but got ", x);
  if (options.groups < 1 || x.dim(1) % options.groups != 0)
    call.Refuse("the channels of ", x, " do not divide into ", options.groups, " groups");
  if (call.failed()) return call.error();

  Shape shape{x.dim(0), weight.dim(1) * options.groups};
  // A result that is longer by a whole stride has one more window, to which the input gives nothing.
  PadWidth unused[internal::kMaxSpatialAxes];
  for (int i = 0; i < sizes.size(); ++i) {
    if (extra[i] >= std::max(stride[i], dilation[i]))
      return call.Refuse("the output_padding ", extra, " must be less than the stride or the dilation");
    shape.push_back((sizes[i] - 1) * stride[i] + (kernel[i] - 1) * dilation[i] + 1 + extra[i] - 2 * padding[i]);
    if (shape.back() < 1) return call.Refuse("the padding ", padding, " leaves nothing of ", x);
    unused[i].after = extra[i] / stride[i];
  }
  OpCall spread(ops::kConvInputGrad, Pad(x, absl::MakeSpan(unused, sizes.size())), weight);
  return SetWindow(spread, sizes.size(), options).Set(attr::kShape, shape).Run();
}

Tensor ConvTranspose(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvTransposeOptions& options) {
  PublicCall call("ConvTranspose");
  return WithBias(call, ConvTranspose(x, weight, options), weight, bias);
}

}  // namespace spool
