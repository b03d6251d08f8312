#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/complex.h>
#include <spool/ops/complex/parts.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/slice.h>

namespace spool::internal {

ComplexParts ComplexParts::OfPairs(const Tensor& pairs) {
  Tensor both[2];
  Unstack(pairs, -1, absl::MakeSpan(both));
  return {std::move(both[0]), std::move(both[1])};
}

ComplexParts ComplexParts::Of(const Tensor& complex) { return OfPairs(PairsOf(complex, RealDType(complex.dtype()))); }

Tensor PairsOf(const Tensor& z, DType dtype) {
  if (!IsComplex(z.dtype())) return Stack({Cast(z, dtype), Zeros(z.shape(), dtype)}, -1);
  const auto* number = dyn_cast<ImmediateHandle>(z.handle());
  if (number == nullptr) return Cast(ViewAsReal(z), dtype);
  return Cast(FromHost(RealDType(z.dtype()), number->data(), 2, nullptr), dtype);
}

Tensor CastComplex(const Tensor& x, DType dtype) {
  PublicCall call("Cast", x);
  if (call.failed()) return call.error();
  if (IsComplex(dtype)) return ViewAsComplex(PairsOf(x, RealDType(dtype)));
  if (dtype == DType::kBool) return x != 0;
  return call.Refuse(dtype, " cannot hold the imaginary part of ", x, "; take RealPart or Abs");
}

void OnPairs(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  OpCall call(op.def());
  for (int i = 0; i < op.num_inputs(); ++i) {
    const Tensor& x = op.input(i);
    // Both parts of an element have its index.
    call.Add(IsComplex(x.dtype()) ? PairsOf(x, RealDType(x.dtype()))
                                  : BroadcastTo(Unsqueeze(x, -1), x.shape().Then(2)));
  }
  call.SetAll(op.attrs());
  const auto extend = [&](const Attr<Dims>& key, int64_t last) {
    if (op.attrs().Find(key) != nullptr) call.Set(key, op.attr(key).Then(last));
  };
  extend(attr::kShape, 2);
  extend(attr::kOrder, op.input(0).rank());
  extend(attr::kStarts, 0);
  extend(attr::kSteps, 1);
  call.Run(outputs);
  for (Tensor& output : outputs) {
    if (IsFloating(output.dtype())) output = ViewAsComplex(output);
  }
}

}  // namespace spool::internal
