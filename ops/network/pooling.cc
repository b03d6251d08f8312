#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/network/windows.h>
#include <spool/ops/op_list.h>
#include <spool/ops/pooling.h>
#include <spool/ops/shape_rules.h>

namespace spool {
namespace {

using internal::ForEachSpatialAxis;
using internal::Invalid;
using internal::PublicCall;

absl::Status PooledShape(const AbstractOperation& op, const Shape& x, Shape& result) {
  if (&op.def() != &ops::kMaxPool || op.input(0).dtype() == DType::kBool) {
    SPOOL_RETURN_IF_ERROR(internal::CheckFloating(op.input(0)));
  }
  const Dims& kernel = op.attr(attr::kKernelSize);
  internal::Windows windows;
  SPOOL_RETURN_IF_ERROR(windows.Resolve(x, kernel, op.attrs()));
  for (const internal::WindowAxis& axis : windows.axes) {
    if (2 * axis.padding <= axis.kernel) continue;
    return Invalid("the padding ", op.attr(attr::kPadding), " is more than half the kernel size ", kernel);
  }
  result = x.First(x.size() - kernel.size()).Then(windows.output);
  return absl::OkStatus();
}

absl::Status PoolShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  outputs[0].dtype = op.input(0).dtype();
  SPOOL_RETURN_IF_ERROR(PooledShape(op, op.input(0).shape(), outputs[0].shape));
  if (outputs.size() == 2) outputs[1] = {DType::kI64, outputs[0].shape};
  return absl::OkStatus();
}

absl::Status PoolGradShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  outputs[0] = {op.input(0).dtype(), op.attr(attr::kShape)};
  Shape pooled;
  SPOOL_RETURN_IF_ERROR(internal::CheckShape(outputs[0].shape));
  SPOOL_RETURN_IF_ERROR(PooledShape(op, outputs[0].shape, pooled));
  if (pooled != op.input(0).shape()) return Invalid("the pooling gives ", pooled, ", but got ", op.input(0));
  return absl::OkStatus();
}

absl::Status MaxPoolGradShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const bool fits = op.input(1).spec() == TensorSpec{DType::kI64, op.input(0).shape()};
  return fits ? PoolGradShape(op, outputs) : Invalid("the positions ", op.input(1), " do not fit ", op.input(0));
}

void DecomposeMaxPoolGrad(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const Shape& shape = op.attr(attr::kShape);
  const auto planes = [&](const Tensor& x) { return Flatten(x, -op.attr(attr::kKernelSize).size()); };
  const Tensor zeros = planes(Zeros(shape, op.input(0).dtype()));
  outputs[0] = Reshape(ScatterAdd(zeros, planes(op.input(1)), planes(op.input(0)), -1), shape);
}

template <class Options>
void SetWindow(PublicCall& call, OpCall& pool, const Tensor& x, const Options& options) {
  const int spatial = x.rank() - 2;
  const Dims kernel = ForEachSpatialAxis(options.kernel_size, spatial);
  if (spatial < 1 || spatial > internal::kMaxSpatialAxes) {
    call.Refuse("needs [batch, channel, ...] with 1 to 3 spatial axes, but got ", x);
  } else if (kernel.size() != spatial) {
    call.Refuse("the kernel size ", kernel, " does not fit the ", spatial, " spatial axes of ", x);
  }
  pool.Set(attr::kKernelSize, kernel)
      .Set(attr::kStride, options.stride.empty() ? kernel : ForEachSpatialAxis(options.stride, spatial))
      .Set(attr::kPadding, ForEachSpatialAxis(options.padding, spatial))
      .Set(attr::kCeilMode, options.ceil_mode);
}

}  // namespace

// These pool over as many trailing axes as the kernel has.
// (x) -> (the maxima, their i64 row-major positions within those axes).
constinit const OpDef ops::kMaxPool{
    .name = "MaxPool",
    .id = kMaxPoolId,
    .outputs = 2,
    .attrs = {&attr::kKernelSize, &attr::kStride, &attr::kPadding, &attr::kCeilMode, &attr::kDilation},
    .shape_rule = PoolShape,
    .batching = internal::OneMoreAxis};

// (the cotangent of the maxima, their positions) -> that of x.
constinit const OpDef ops::kMaxPoolGrad{
    .name = "MaxPoolGrad",
    .id = kMaxPoolGradId,
    .op_class = OpClass::kFused,
    .inputs = 2,
    .attrs = {&attr::kKernelSize, &attr::kStride, &attr::kPadding, &attr::kCeilMode, &attr::kDilation, &attr::kShape},
    .shape_rule = MaxPoolGradShape,
    .decomposition = DecomposeMaxPoolGrad};

constinit const OpDef ops::kAvgPool{
    .name = "AvgPool",
    .id = kAvgPoolId,
    .op_class = OpClass::kLinear,
    .attrs = {&attr::kKernelSize, &attr::kStride, &attr::kPadding, &attr::kCeilMode, &attr::kCountIncludePad},
    .shape_rule = PoolShape,
    .batching = internal::OneMoreAxis};

// The transpose of AvgPool.
constinit const OpDef ops::kAvgPoolGrad{.name = "AvgPoolGrad",
                                        .id = kAvgPoolGradId,
                                        .op_class = OpClass::kLinear,
                                        .attrs = {&attr::kKernelSize, &attr::kStride, &attr::kPadding, &attr::kCeilMode,
                                                  &attr::kCountIncludePad, &attr::kShape},
                                        .shape_rule = PoolGradShape,
                                        .batching = internal::OneMoreAxis};

Tensor MaxPool(const Tensor& x, const MaxPoolOptions& options) {
  PublicCall call("MaxPool", x);
  OpCall pool(ops::kMaxPool, x);
  SetWindow(call, pool, x, options);
  if (call.failed()) return call.error();
  Tensor results[2];
  pool.Set(attr::kDilation, ForEachSpatialAxis(options.dilation, x.rank() - 2)).Run(results);
  return std::move(results[0]);
}

Tensor AvgPool(const Tensor& x, const AvgPoolOptions& options) {
  PublicCall call("AvgPool", x);
  OpCall pool(ops::kAvgPool, x);
  SetWindow(call, pool, x, options);
  return call.failed() ? call.error() : pool.Set(attr::kCountIncludePad, options.count_include_pad).Run();
}

}  // namespace spool
