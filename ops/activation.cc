#include <spool/abstract/op_call.h>
#include <spool/abstract/public_call.h>
#include <spool/ops/activation.h>
#include <spool/ops/cast.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/reduce.h>
#include <spool/ops/shape_rules.h>

#include <numbers>

namespace spool {
namespace {

using internal::Elementwise;
using internal::PublicCall;

absl::Status SoftmaxShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  outputs[0] = op.input(0).spec();
  SPOOL_RETURN_IF_ERROR(internal::CheckAxis(op.input(0), 0));
  return internal::CheckFloating(op.input(0));
}

Tensor BelowMaximum(const Tensor& x) { return x.size() == 0 ? x : x - Max(StopGradient(x), -1, {.keep_dims = true}); }

void DecomposeSoftmax(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const Tensor weights = Exp(BelowMaximum(op.input(0)));
  outputs[0] = weights / Sum(weights, -1, {.keep_dims = true});
}

void DecomposeLogSoftmax(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const Tensor shifted = BelowMaximum(op.input(0));
  outputs[0] = shifted - Log(Sum(Exp(shifted), -1, {.keep_dims = true}));
}

Tensor AlongAxis(const OpDef& def, const Tensor& x, int64_t axis) {
  PublicCall call(def.name, x);
  const int along = call.Axis(x, axis);
  if (call.failed()) return call.error();
  if (x.rank() == 0) return Reshape(OpCall(def, Reshape(x, {1})).Run(), {});
  return Transpose(OpCall(def, Transpose(x, along, -1)).Run(), along, -1);
}

}  // namespace

// Both work along the last axis.
constinit const OpDef ops::kSoftmax{.name = "Softmax",
                                    .id = kSoftmaxId,
                                    .op_class = OpClass::kFused,
                                    .shape_rule = SoftmaxShape,
                                    .decomposition = DecomposeSoftmax};

constinit const OpDef ops::kLogSoftmax{.name = "LogSoftmax",
                                       .id = kLogSoftmaxId,
                                       .op_class = OpClass::kFused,
                                       .shape_rule = SoftmaxShape,
                                       .decomposition = DecomposeLogSoftmax};

Tensor Relu(Operand x) { return Elementwise(ops::kRelu, x); }

Tensor Sigmoid(Operand x) { return Elementwise(ops::kSigmoid, x); }

Tensor Gelu(const Tensor& x, const GeluOptions& options) {
  const PublicCall call("Gelu");
  // Written with Erfc and Sigmoid, since 1 + Erf and 1 + Tanh cancel in the lower tail.
  if (!options.approximate) return x * (0.5 * Erfc(x * (-1 / std::numbers::sqrt2)));
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * Sigmoid(x * (kScale + kScale * 0.044715 * Square(x)));
}

Tensor Softmax(const Tensor& x, int64_t axis) { return AlongAxis(ops::kSoftmax, x, axis); }

Tensor LogSoftmax(const Tensor& x, int64_t axis) { return AlongAxis(ops::kLogSoftmax, x, axis); }

}  // namespace spool
