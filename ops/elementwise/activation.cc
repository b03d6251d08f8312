#include <spool/abstract/execution/deferral.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/activation.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/shape_rules.h>

#include <cmath>

namespace spool {

using internal::Elementwise;
using internal::PublicCall;
using internal::RoundLike;
using internal::Widen;

namespace {

absl::Status TimesSlopeShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const OpDef* slope = ops::Find(op.attr(attr::kActivation));
  if (slope == nullptr || !internal::IsActivation(*slope)) return internal::Invalid("the slope is not a unary op");
  if (op.input(0).spec() != op.input(1).spec()) return internal::Invalid(op.input(0), " does not fit ", op.input(1));
  outputs[0] = op.input(0).spec();
  return internal::CheckFloating(op.input(0));
}

void DecomposeTimesSlope(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  outputs[0] = internal::Fused([&] {
    Tensor slope = OpCall(*ops::Find(op.attr(attr::kActivation)), Widen(op.input(1))).Run();
    return Cast(ChainProduct(op.input(0), std::move(slope)), op.input(0).dtype());
  });
}

}  // namespace

// (direction, x) -> the direction times the unary op that `activation` names at x, rounded only once.
constinit const OpDef ops::kTimesSlope{.name = "TimesSlope",
                                       .id = kTimesSlopeId,
                                       .op_class = OpClass::kFused,
                                       .inputs = 2,
                                       .attrs = {&attr::kActivation},
                                       .shape_rule = TimesSlopeShape,
                                       .decomposition = DecomposeTimesSlope};

Tensor Relu(Operand x) { return Elementwise(ops::kRelu, x); }

Tensor LeakyRelu(const Tensor& x, const LeakyReluOptions& options) {
  Operand input(x);
  Operand slope(options.slope);
  return Elementwise(ops::kLeakyRelu, input, slope);
}

Tensor Elu(const Tensor& x, const EluOptions& options) {
  const PublicCall call("Elu");
  return internal::Fused([&] {
    const Tensor wide = Widen(x);
    // At 0 the slope is that of the left side and the curvature that of the right, as in PyTorch.
    return RoundLike(Where(wide > 0, wide, options.alpha * Where(wide == 0, wide, Expm1(wide))), x);
  });
}

Tensor Sigmoid(Operand x) { return Elementwise(ops::kSigmoid, x); }

Tensor LogSigmoid(const Tensor& x) {
  const PublicCall call("LogSigmoid");
  return internal::Fused([&] { return -Softplus(x * -1.0); });
}

Tensor Silu(const Tensor& x) {
  const PublicCall call("Silu");
  return internal::Fused([&] {
    const Tensor wide = Widen(x);
    return RoundLike(ChainProduct(wide, Sigmoid(wide)), x);
  });
}

Tensor Softplus(const Tensor& x, const SoftplusOptions& options) {
  PublicCall call("Softplus");
  const double beta = options.beta;
  if (beta == 0 || !std::isfinite(beta)) return call.Refuse("beta must be finite and not 0, but it is ", beta);
  if (Operand plain(x); beta == 1) return Elementwise(ops::kSoftplus, plain);
  return internal::Fused([&] {
    const Tensor wide = Widen(x);
    const Tensor scaled = wide * beta;
    return RoundLike(Where(scaled == INFINITY, wide, Softplus(scaled) / beta), x);
  });
}

Tensor Gelu(Operand x, const GeluOptions& options) {
  const PublicCall call("Gelu");
  return Elementwise(options.approximate ? ops::kGeluTanh : ops::kGelu, x);
}

}  // namespace spool
