#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/batching.h>
#include <spool/ops/cast.h>
#include <spool/ops/complex.h>
#include <spool/ops/complex/parts.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/reduce.h>
#include <spool/ops/shape_rules.h>

#include <algorithm>

namespace spool {
namespace {

using internal::Invalid;
using internal::PublicCall;

// The sizes of a tensor's axes before the last `trailing`.
Shape Leading(const Tensor& x, int trailing) { return x.shape().First(std::max(x.rank() - trailing, 0)); }

absl::Status ProductShape(const Tensor& a, const Tensor& b, Shape& result) {
  const auto refuse = [&](const auto&... why) { return Invalid("cannot multiply ", a, " by ", b, ": ", why...); };
  if (a.rank() == 0 || b.rank() == 0) return refuse("a scalar is not a matrix");
  if (a.dtype() != b.dtype()) return refuse("their dtypes differ");
  if (a.dtype() == DType::kBool) return refuse("there is no product of bools");
  const int64_t inner = b.dim(b.rank() == 1 ? 0 : -2);
  if (a.dim(-1) != inner) return refuse("inner sizes ", a.dim(-1), " and ", inner, " differ");
  result = Leading(a, 2);
  if (!internal::BroadcastWith(result, Leading(b, 2))) return refuse("their leading axes do not broadcast");
  if (a.rank() > 1) result.push_back(a.dim(-2));
  if (b.rank() > 1) result.push_back(b.dim(-1));
  return absl::OkStatus();
}

absl::Status MatMulShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& a = op.input(0);
  const Tensor& b = op.input(1);
  if (a.rank() < 2 || b.rank() < 2) return Invalid("needs matrices, but got ", a, " and ", b);
  outputs[0].dtype = a.dtype();
  return ProductShape(a, b, outputs[0].shape);
}

void MultiplyParts(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const auto a = internal::ComplexParts::Of(op.input(0));
  const auto b = internal::ComplexParts::Of(op.input(1));
  const Tensor real = MatMul(a.real, b.real) - MatMul(a.imag, b.imag);
  outputs[0] = MakeComplex(real, MatMul(a.real, b.imag) + MatMul(a.imag, b.real));
}

absl::Status CheckLinear(const Tensor& x, const Tensor& weight) {
  if (weight.rank() != 2) return Invalid("the weight must be [out, in], but it is ", weight);
  if (x.rank() > 0 && x.dim(-1) == weight.dim(1)) return absl::OkStatus();
  return Invalid("the weight ", weight, " needs inputs of size ", weight.dim(1), " on the last axis, but got ", x);
}

absl::Status LinearShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& x = op.input(0);
  const Tensor& weight = op.input(1);
  SPOOL_RETURN_IF_ERROR(CheckLinear(x, weight));
  SPOOL_RETURN_IF_ERROR(internal::CheckSameDTypes(op));
  SPOOL_RETURN_IF_ERROR(internal::CheckFloating(x));
  if (x.rank() != 2) return Invalid("needs a matrix, but got ", x);
  if (op.num_inputs() == 3 && op.input(2).shape() != Shape(weight.dim(0))) {
    return Invalid("the weight ", weight, " needs a bias of [", weight.dim(0), "], but got ", op.input(2));
  }
  outputs[0] = {x.dtype(), {x.dim(0), weight.dim(0)}};
  return absl::OkStatus();
}

void DecomposeLinear(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  outputs[0] = MatMul(op.input(0), Transpose(op.input(1)));
  if (op.num_inputs() == 3) outputs[0] += op.input(2);
}

absl::Status LinearGradShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& g = op.input(0);
  const Tensor& x = op.input(1);
  SPOOL_RETURN_IF_ERROR(internal::CheckSameDTypes(op));
  if (g.rank() != 2 || x.rank() != 2 || g.dim(0) != x.dim(0)) return Invalid("the cotangent ", g, " does not fit ", x);
  outputs[0] = {x.dtype(), {g.dim(1), x.dim(1)}};
  outputs[1] = {x.dtype(), g.dim(1)};
  return internal::CheckFloating(x);
}

void DecomposeLinearGrad(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  outputs[0] = MatMul(Transpose(op.input(0)), op.input(1));
  outputs[1] = Sum(op.input(0), 0);
}

// The forms that the op does not take: integers, a weight that is a vector, and a bias that broadcasts.
Tensor UnfusedLinear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  PublicCall call("Linear", x, weight);
  call.Allow(bias);
  if (weight.rank() != 1) call.Check(CheckLinear(x, weight));
  if (call.failed()) return call.error();
  Tensor y = MatMul(x, Transpose(weight, 0, -1));
  if (!bias.defined() || CarriesError(y)) return y;
  if (Shape both = y.shape();
      bias.dtype() != y.dtype() || !internal::BroadcastWith(both, bias.shape()) || both != y.shape()) {
    return call.Refuse("the weight ", weight, " needs a bias of ", y.dtype(), Leading(weight, 1), ", but got ", bias);
  }
  return std::move(y) + bias;
}

// The cast of f16 or bf16 weights for f32 activations. A device can read the weights without running it.
bool NeedsWidening(const Tensor& weight, const Tensor& x) { return IsHalf(weight.dtype()) && x.dtype() == DType::kF32; }
Tensor WidenedLater(const Tensor& weight) { return internal::CastWithHints(weight, DType::kF32, {.may_wait = true}); }

Tensor AsRows(const Tensor& x) { return Reshape(x, {Leading(x, 1).Product(), x.dim(-1)}); }

bool BatchMatMul(const BatchedOp& op, absl::Span<Tensor> outputs) {
  const Tensor a = op.Aligned(0, internal::HighestRank(op));
  const Tensor b = op.Aligned(1, internal::HighestRank(op));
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

}  // namespace

// ([..., m, k], [..., k, n]) -> [..., m, n].
constinit const OpDef ops::kMatMul{.name = "MatMul",
                                   .id = kMatMulId,
                                   .op_class = OpClass::kBilinear,
                                   .inputs = 2,
                                   .shape_rule = MatMulShape,
                                   .batching = BatchMatMul,
                                   .precision = Precision::kProduct,
                                   .for_complex = MultiplyParts};

// (x [rows, in], weight [out, in], optional bias [out]) -> [rows, out].
constinit const OpDef ops::kLinear{.name = "Linear",
                                   .id = kLinearId,
                                   .op_class = OpClass::kBilinear,
                                   .inputs = {2, 3},
                                   .shape_rule = LinearShape,
                                   .decomposition = DecomposeLinear,
                                   .batching = BatchLinear,
                                   .precision = Precision::kProduct};

// (the cotangent of Linear's result, x) -> those of (weight, bias).
constinit const OpDef ops::kLinearGrad{.name = "LinearGrad",
                                       .id = kLinearGradId,
                                       .op_class = OpClass::kFused,
                                       .inputs = 2,
                                       .outputs = 2,
                                       .shape_rule = LinearGradShape,
                                       .decomposition = DecomposeLinearGrad,
                                       .precision = Precision::kProduct};

Tensor MatMul(const Tensor& a, const Tensor& b) {
  if (NeedsWidening(a, b) || NeedsWidening(b, a)) [[unlikely]] {
    const PublicCall call("MatMul");
    return NeedsWidening(a, b) ? MatMul(WidenedLater(a), b) : MatMul(a, WidenedLater(b));
  }
  if (a.rank() >= 2 && a.rank() <= b.rank()) return OpCall(ops::kMatMul, a, b).Run();
  PublicCall call("MatMul", a, b);
  if (call.failed()) return call.error();
  Shape shape;
  if (const absl::Status status = ProductShape(a, b, shape); !status.ok()) return call.Fail(status);
  // Against one matrix, a batch is one long matrix: that is one product, and so is the gradient of `b`.
  const Tensor left = b.rank() <= 2 || a.rank() == 1 ? AsRows(a) : a;
  return Reshape(OpCall(ops::kMatMul, left, b.rank() == 1 ? Unsqueeze(b, 1) : b).Run(), shape);
}

Tensor Linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (NeedsWidening(weight, x)) [[unlikely]] {
    const PublicCall call("Linear");
    return Linear(x, WidenedLater(weight), bias.defined() ? internal::Widen(bias) : bias);
  }
  if (weight.rank() != 2 || !IsFloating(x.dtype()) ||
      (bias.defined() && (bias.rank() != 1 || bias.size() != weight.dim(0)))) {
    return UnfusedLinear(x, weight, bias);
  }
  if (x.rank() == 2) {
    OpCall linear(ops::kLinear, x, weight);
    if (bias.defined()) linear.Add(bias);
    return linear.Run();
  }
  PublicCall call("Linear", x, weight);
  if (call.failed()) return call.error();
  if (const absl::Status status = CheckLinear(x, weight); !status.ok()) return call.Fail(status);
  const Tensor rows = AsRows(x);
  return rows.rank() == 2 ? Reshape(Linear(rows, weight, bias), Leading(x, 1).Then(weight.dim(0))) : rows;
}

}  // namespace spool
