// The pieces that shape rules are made of.
#pragma once

#include <spool/abstract/operation.h>

#include <absl/status/status.h>
#include <absl/types/span.h>

namespace spool {

// The shape rule of an op whose one result has the dtype and shape of its first input.
absl::Status SameAsInputShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs);

namespace internal {

// The view rule of an op whose result is its input.
inline bool SameLayoutView(const AbstractOperation&, const Shape&, ViewLayout&) { return true; }

absl::Status CheckAxis(const Tensor& x, int64_t axis);
absl::Status CheckFloating(const Tensor& x);
// The same, but `x` may be complex too.
absl::Status CheckDifferentiable(const Tensor& x);
// Every input of `op` must have the dtype of the first.
absl::Status CheckSameDTypes(const AbstractOperation& op);

}  // namespace internal
}  // namespace spool
