// A product with 8-bit weights is linear in its input, and in the scales.
#include <spool/abstract/op_call.h>
#include <spool/gradients/rule.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/linalg/quantized_product.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>

namespace spool::internal {
namespace {

Tensor OppositeProduct(const Step& s) {
  return OpCall(ops::kQuantizedProduct, s.g(), s.input(1), s.input(2))
      .Set(attr::kTransposed, !s.attr(attr::kTransposed))
      .Run();
}

Tensor CotangentOfScales(const Step& s) {
  const Tensor of_weight =
      s.attr(attr::kTransposed) ? MatMul(Transpose(s.x()), s.g()) : MatMul(Transpose(s.g()), s.x());
  return Sum(InGroups(of_weight * Cast(s.input(1), DType::kF32), s.shape(2)[1]), -1);
}

}  // namespace

constinit const GradientRule kQuantizedProductRule{
    {Reads::kB | Reads::kC, [](const Step& s) { return OppositeProduct(s); }},
    {},
    {Reads::kA | Reads::kB, [](const Step& s) { return CotangentOfScales(s); }}};

}  // namespace spool::internal
