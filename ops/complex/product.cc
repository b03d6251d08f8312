// The product of complex numbers as one op, which is several times as fast as taking them apart.
#include <spool/abstract/op_call.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/complex/parts.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/shape_rules.h>
#include <spool/ops/slice.h>

namespace spool {
namespace internal {
namespace {

absl::Status ProductOfPairsShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& a = op.input(0);
  const Tensor& b = op.input(1);
  outputs[0] = a.spec();
  if (a.dim(-1) != 2 || b.dim(-1) != 2 || !BroadcastWith(outputs[0].shape, b.shape()))
    return Invalid("cannot multiply the pairs ", a, " and ", b);
  SPOOL_RETURN_IF_ERROR(CheckSameDTypes(op));
  return CheckFloating(a);
}

void DecomposeProductOfPairs(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const ComplexParts b = ComplexParts::OfPairs(op.input(1));
  const ComplexParts product =
      Product(ComplexParts::OfPairs(op.input(0)), {b.real, op.attr(attr::kConjugate) ? -b.imag : b.imag});
  outputs[0] = Stack({product.real, product.imag}, -1);
}

}  // namespace

ComplexParts Product(const ComplexParts& a, const ComplexParts& b) {
  return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
}

Tensor ProductOfPairs(const Tensor& a, const Tensor& b, bool conjugate) {
  return OpCall(ops::kComplexProduct, a, b).Set(attr::kConjugate, conjugate).Run();
}

}  // namespace internal

// (a [..., 2], b [..., 2]) -> their product, as complex numbers. They broadcast.
constinit const OpDef ops::kComplexProduct{.name = "ComplexProduct",
                                           .id = kComplexProductId,
                                           .op_class = OpClass::kBilinear,
                                           .inputs = 2,
                                           .attrs = {&attr::kConjugate},
                                           .shape_rule = internal::ProductOfPairsShape,
                                           .decomposition = internal::DecomposeProductOfPairs,
                                           .batching = internal::BatchElementwise};

}  // namespace spool
