// The instructions of the register machine, and its loop over lanes.
#pragma once

#include <spool/ir/scalar/scalar_code.h>

namespace spool::internal {

// X(name, what it computes from its operands a, b and c). Each product is rounded before it is added.
#define SPOOL_REGISTER_OPS(X)            \
  X(Add, a + b)                          \
  X(Sub, a - b)                          \
  X(Mul, a* b)                           \
  X(Div, a / b)                          \
  X(Neg, -a)                             \
  X(MulAdd, a* b + c)                    \
  X(MulSub, a* b - c)                    \
  X(SubMul, c - a * b)                   \
  X(Less, Select(a < b, V(1.0), V(0.0))) \
  X(Where, Select(a == V(0.0), c, b))

#define SPOOL_ENUMERATOR(Name, expression) k##Name,
// The last stands for any other op.
enum class RegisterOp : uint8_t { SPOOL_REGISTER_OPS(SPOOL_ENUMERATOR) kCall };
#undef SPOOL_ENUMERATOR

// The examples that run side by side.
inline constexpr int64_t kRegisterLanes = 8;

// Runs instructions that have one op, other than kCall. A register is a double for each lane.
using LaneLoop = void (*)(RegisterOp op, absl::Span<const ScalarInstruction> instructions, double* registers);

}  // namespace spool::internal
