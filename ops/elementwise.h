// What all elementwise ops share: broadcasting, and the promotion of dtypes and C++ scalars.
#pragma once

#include <spool/abstract/op_def.h>
#include <spool/abstract/operand.h>
#include <spool/ops/elementwise/elementwise_list.h>

#include <absl/status/status.h>
#include <absl/types/span.h>

#include <initializer_list>

namespace spool {

// The shape rule for an elementwise op whose inputs and result share one floating dtype.
absl::Status FloatingElementwiseShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs);

namespace internal {

// Grows `shape` to the shape that it and `other` broadcast to. False if there is none.
bool BroadcastWith(Shape& shape, const Shape& other);

// Promotes the operands to one dtype, and runs the built-in elementwise op `def` on them.
Tensor Promoted(const OpDef& def, std::initializer_list<Operand*> operands);
// The same, and quicker for floating tensors that need no promotion.
Tensor Elementwise(const OpDef& def, Operand& x);
Tensor Elementwise(const OpDef& def, Operand& a, Operand& b);

}  // namespace internal
}  // namespace spool
