// How ops run on complex tensors: as real ops on their parts, between ViewAsReal and ViewAsComplex. Those two views are
// each other's transposes, so every derivative follows from the rules of the real ops.
#pragma once

#include <spool/abstract/operation.h>

namespace spool::internal {

struct ComplexParts {
  // From [..., 2].
  static ComplexParts OfPairs(const Tensor& pairs);
  static ComplexParts Of(const Tensor& complex);

  Tensor real;
  Tensor imag;
};

ComplexParts Product(const ComplexParts& a, const ComplexParts& b);
// The same on [..., 2], with `b` or its conjugate.
Tensor ProductOfPairs(const Tensor& a, const Tensor& b, bool conjugate = false);

// Any tensor as [..., 2] of the real `dtype`.
Tensor PairsOf(const Tensor& z, DType dtype);

// What a tensor counts as in promotion. A C++ complex number widens nothing.
inline DType PromotingDType(const Tensor& x) {
  return x.dtype() == DType::kC128 && isa<ImmediateHandle>(x.handle()) ? DType::kC64 : x.dtype();
}

// Cast, from or to a complex dtype.
Tensor CastComplex(const Tensor& x, DType dtype);

// The `for_complex` of an op that treats both parts alike: they are one more axis, after all the others.
void OnPairs(const AbstractOperation& op, absl::Span<Tensor> outputs);
// The `for_complex` of the elementwise ops. Their real inputs have the dtype of the result's parts.
void MapParts(const AbstractOperation& op, absl::Span<Tensor> outputs);

}  // namespace spool::internal
