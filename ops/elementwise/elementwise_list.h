// The elementwise primitives. CUDA kernels include this too.
#pragma once

#include <spool/abstract/dtype.h>

// X(name, inputs, Domain, Form). Each has a functor of the same name in functors.h.
#define SPOOL_ELEMENTWISE_OPS(X)              \
  X(Neg, 1, kNumeric, kArithmetic)            \
  X(Abs, 1, kNumeric, kArithmetic)            \
  X(Sign, 1, kNumeric, kArithmetic)           \
  X(Square, 1, kNumeric, kArithmetic)         \
  X(Floor, 1, kNumeric, kArithmetic)          \
  X(Ceil, 1, kNumeric, kArithmetic)           \
  X(Round, 1, kNumeric, kArithmetic)          \
  X(Reciprocal, 1, kFloating, kArithmetic)    \
  X(Sqrt, 1, kFloating, kArithmetic)          \
  X(Rsqrt, 1, kFloating, kArithmetic)         \
  X(Exp, 1, kFloating, kArithmetic)           \
  X(Expm1, 1, kFloating, kArithmetic)         \
  X(Log, 1, kFloating, kArithmetic)           \
  X(Log1p, 1, kFloating, kArithmetic)         \
  X(Log2, 1, kFloating, kArithmetic)          \
  X(Log10, 1, kFloating, kArithmetic)         \
  X(Sin, 1, kFloating, kArithmetic)           \
  X(Cos, 1, kFloating, kArithmetic)           \
  X(Tan, 1, kFloating, kArithmetic)           \
  X(Asin, 1, kFloating, kArithmetic)          \
  X(Acos, 1, kFloating, kArithmetic)          \
  X(Atan, 1, kFloating, kArithmetic)          \
  X(Sinh, 1, kFloating, kArithmetic)          \
  X(Cosh, 1, kFloating, kArithmetic)          \
  X(Asinh, 1, kFloating, kArithmetic)         \
  X(Acosh, 1, kFloating, kArithmetic)         \
  X(Atanh, 1, kFloating, kArithmetic)         \
  X(Lgamma, 1, kFloating, kArithmetic)        \
  X(Erf, 1, kFloating, kArithmetic)           \
  X(Erfc, 1, kFloating, kArithmetic)          \
  X(InverseErfc, 1, kFloating, kArithmetic)   \
  X(Tanh, 1, kFloating, kArithmetic)          \
  X(TanhSlope, 1, kFloating, kArithmetic)     \
  X(TanhCurvature, 1, kFloating, kArithmetic) \
  X(Sigmoid, 1, kFloating, kArithmetic)       \
  X(SigmoidSlope, 1, kFloating, kArithmetic)  \
  X(Softplus, 1, kFloating, kArithmetic)      \
  X(Gelu, 1, kFloating, kArithmetic)          \
  X(GeluSlope, 1, kFloating, kArithmetic)     \
  X(GeluTanh, 1, kFloating, kArithmetic)      \
  X(GeluTanhSlope, 1, kFloating, kArithmetic) \
  X(Relu, 1, kNumeric, kArithmetic)           \
  X(Add, 2, kAny, kArithmetic)                \
  X(Sub, 2, kNumeric, kArithmetic)            \
  X(Mul, 2, kAny, kArithmetic)                \
  X(Div, 2, kFloating, kArithmetic)           \
  X(FloorDiv, 2, kNumeric, kArithmetic)       \
  X(Remainder, 2, kNumeric, kArithmetic)      \
  X(Pow, 2, kNumeric, kArithmetic)            \
  X(Maximum, 2, kAny, kArithmetic)            \
  X(Minimum, 2, kAny, kArithmetic)            \
  X(Atan2, 2, kFloating, kArithmetic)         \
  X(Hypot, 2, kFloating, kArithmetic)         \
  X(LogAddExp, 2, kFloating, kArithmetic)     \
  X(Xlogy, 2, kFloating, kArithmetic)         \
  X(Polygamma, 2, kFloating, kArithmetic)     \
  X(ChainProduct, 2, kFloating, kArithmetic)  \
  X(LeakyRelu, 2, kFloating, kArithmetic)     \
  X(Huber, 2, kFloating, kArithmetic)         \
  X(Clip, 3, kFloating, kArithmetic)          \
  X(IsNan, 1, kFloating, kPredicate)          \
  X(IsInf, 1, kFloating, kPredicate)          \
  X(IsFinite, 1, kFloating, kPredicate)       \
  X(Equal, 2, kAny, kPredicate)               \
  X(NotEqual, 2, kAny, kPredicate)            \
  X(Less, 2, kAny, kPredicate)                \
  X(LessEqual, 2, kAny, kPredicate)           \
  X(LogicalNot, 1, kBool, kPredicate)         \
  X(LogicalAnd, 2, kBool, kPredicate)         \
  X(LogicalOr, 2, kBool, kPredicate)          \
  X(Where, 3, kAny, kSelect)

namespace spool::internal {

#define SPOOL_ONE_MORE(...) +1  // NOLINT(bugprone-macro-parentheses)
inline constexpr int kNumElementwiseOps = 0 SPOOL_ELEMENTWISE_OPS(SPOOL_ONE_MORE);
#undef SPOOL_ONE_MORE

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

}  // namespace spool::internal
