// What all elementwise ops share: broadcasting, and the promotion of dtypes and C++ scalars.
#pragma once

#include <spool/abstract/op_def.h>
#include <spool/abstract/operand.h>

#include <absl/status/status.h>
#include <absl/types/span.h>

#include <initializer_list>

namespace spool {

// Grows `shape` to the shape that it and `other` broadcast to. False if there is none.
bool BroadcastWith(Shape& shape, const Shape& other);

// The shape rule for an elementwise op whose inputs and result share one floating dtype.
absl::Status FloatingElementwiseShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs);

namespace internal {

// The dtypes that an op computes in.
enum class Domain : uint8_t {
  kFloating,  // Other inputs become f32.
  kNumeric,   // Any but bool.
  kAny,
  kBool,  // Other inputs become bool.
};

enum class Form : uint8_t {
  kArithmetic,  // The result has the inputs' dtype.
  kPredicate,   // The result is bool.
  kSelect,      // The first input is bool, and the result has the dtype of the others.
};

constexpr bool InDomain(DType dtype, Domain domain) {
  switch (domain) {
    case Domain::kFloating: return IsFloating(dtype);
    case Domain::kNumeric: return dtype != DType::kBool;
    case Domain::kBool: return dtype == DType::kBool;
    case Domain::kAny: break;
  }
  return true;
}

// Promotes the operands to one dtype, and runs the built-in elementwise op `def` on them.
Tensor Promoted(const OpDef& def, std::initializer_list<Operand*> operands);
// The same, and quicker for floating tensors that need no promotion.
Tensor Elementwise(const OpDef& def, Operand& x);
Tensor Elementwise(const OpDef& def, Operand& a, Operand& b);

}  // namespace internal
}  // namespace spool
