#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/batching.h>
#include <spool/ops/cast.h>
#include <spool/ops/complex.h>
#include <spool/ops/complex/parts.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/slice.h>

namespace spool {
namespace {

using internal::ComplexParts;
using internal::Invalid;
using internal::PublicCall;

absl::Status PairsShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& z = op.input(0);
  outputs[0] = {RealDType(z.dtype()), z.shape().Then(2)};
  return IsComplex(z.dtype()) ? absl::OkStatus() : Invalid("needs a complex tensor, but got ", z);
}

bool PairsView(const AbstractOperation&, const Shape&, internal::ViewLayout& layout) {
  for (int64_t& stride : layout.strides) stride *= 2;
  layout.strides.push_back(1);
  return true;
}

absl::Status ComplexShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& x = op.input(0);
  if (!IsFloating(x.dtype()) || IsHalf(x.dtype()) || x.dim(-1) != 2)
    return Invalid("needs f32 or f64 of shape [..., 2], but got ", x);
  outputs[0] = {Promote(x.dtype(), DType::kC64), x.shape().Without(x.rank() - 1)};
  return absl::OkStatus();
}

bool ComplexView(const AbstractOperation&, const Shape& result, internal::ViewLayout& layout) {
  if (layout.strides.back() != 1) return false;
  layout.strides = layout.strides.First(result.size());
  for (int axis = 0; axis < result.size(); ++axis) {
    if (result[axis] > 1 && layout.strides[axis] % 2 != 0) return false;
    layout.strides[axis] /= 2;
  }
  return true;
}

// Fails the call unless both are real, and broadcast. Gives the spec of a part.
TensorSpec PartFor(PublicCall& call, const Tensor& a, const Tensor& b) {
  TensorSpec part{Promote(Promote(a.dtype(), b.dtype()), DType::kF32), a.shape()};
  if (IsComplex(part.dtype)) call.Refuse("needs real tensors, but got ", a, " and ", b);
  if (!internal::BroadcastWith(part.shape, b.shape())) call.Refuse("cannot broadcast ", a, " with ", b);
  return part;
}

}  // namespace

constinit const OpDef ops::kViewAsReal{.name = "ViewAsReal",
                                       .id = kViewAsRealId,
                                       .op_class = OpClass::kLinear,
                                       .shape_rule = PairsShape,
                                       .view = PairsView,
                                       .batching = internal::OneMoreAxis,
                                       .takes_complex = true};

constinit const OpDef ops::kViewAsComplex{.name = "ViewAsComplex",
                                          .id = kViewAsComplexId,
                                          .op_class = OpClass::kLinear,
                                          .shape_rule = ComplexShape,
                                          .view = ComplexView,
                                          .batching = internal::OneMoreAxis,
                                          .takes_complex = true};

Tensor ViewAsReal(const Tensor& z) { return OpCall(ops::kViewAsReal, z).Run(); }
Tensor ViewAsComplex(const Tensor& pairs) { return OpCall(ops::kViewAsComplex, pairs).Run(); }

Tensor MakeComplex(const Tensor& real, const Tensor& imag) {
  PublicCall call("MakeComplex", real, imag);
  const TensorSpec part = PartFor(call, real, imag);
  if (call.failed()) return call.error();
  const auto whole = [&](const Tensor& x) { return BroadcastTo(Cast(x, part.dtype), part.shape); };
  return ViewAsComplex(Stack({whole(real), whole(imag)}, -1));
}

Tensor Polar(const Tensor& magnitude, const Tensor& angle) {
  PublicCall call("Polar", magnitude, angle);
  const TensorSpec part = PartFor(call, magnitude, angle);
  if (call.failed()) return call.error();
  const Tensor wide = Cast(angle, part.dtype);
  return MakeComplex(magnitude * Cos(wide), magnitude * Sin(wide));
}

Tensor RealPart(const Tensor& z) {
  const PublicCall call("RealPart", z);
  if (call.failed()) return call.error();
  return IsComplex(z.dtype()) ? Select(ViewAsReal(z), -1, 0) : z;
}

Tensor ImagPart(const Tensor& z) {
  const PublicCall call("ImagPart", z);
  return IsComplex(z.dtype()) ? Select(ViewAsReal(z), -1, 1) : ZerosLike(z);
}

Tensor Conj(const Tensor& z) {
  const PublicCall call("Conj", z);
  if (call.failed()) return call.error();
  if (!IsComplex(z.dtype())) return z;
  return ViewAsComplex(ViewAsReal(z) * Constant<float>({1, -1}));
}

Tensor Angle(const Tensor& z) {
  const PublicCall call("Angle", z);
  // Adding 0 turns -0 into 0.
  if (!IsComplex(z.dtype())) return Atan2(0, z + 0);
  const ComplexParts parts = ComplexParts::Of(z);
  return Atan2(parts.imag, parts.real);
}

}  // namespace spool
