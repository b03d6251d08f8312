// The primitives: the built-in ops from which all the public functions are composed.
#pragma once

#include <spool/abstract/op_def.h>

#include <absl/types/span.h>

#include <string_view>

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
  X(Tanh, 1, kFloating, kArithmetic)          \
  X(TanhSlope, 1, kFloating, kArithmetic)     \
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

// X(name). Each is defined, and its inputs described, beside the public functions of its family.
// clang-format off
#define SPOOL_OTHER_OPS(X)                                                                  \
  X(Cast) X(StopGradient) X(Iota) X(CheckDivisor)                                           \
  X(Reshape) X(Permute) X(BroadcastTo) X(Slice) X(Unslice) X(Concat)                        \
  X(Sum) X(Mean) X(Max) X(Min) X(ArgMax) X(ArgMin) X(ArgSort)                               \
  X(CumSum) X(CumProd) X(LogCumSumExp) X(Recurrence)                                        \
  X(Gather) X(Scatter) X(ScatterAdd)                                                        \
  X(MatMul) X(Linear) X(LinearGrad) X(Conv) X(ConvInputGrad) X(ConvWeightGrad)              \
  X(Cholesky) X(Eigh) X(Qr) X(Svd)                                                          \
  X(Solve) X(SolveTriangular) X(Det) X(LogAbsDet) X(Cofactors)                              \
  X(MaxPool) X(AvgPool) X(AvgPoolGrad)                                                      \
  X(Softmax) X(SoftmaxGrad) X(LogSoftmax) X(LogSoftmaxGrad) X(ClassLoss) X(ClassLossGrad)   \
  X(Normalize) X(NormalizeGrad) X(Attention) X(AttentionGrad)                               \
  X(NextKey) X(RandomUniform) X(RandomInteger)                                              \
  X(AdamUpdate)
// clang-format on

#define SPOOL_PRIMITIVES(X) SPOOL_ELEMENTWISE_OPS(X) SPOOL_OTHER_OPS(X)

namespace spool::ops {

#define SPOOL_OP_ID(Name, ...) k##Name##Id,
enum PrimitiveId : int { kLastCoreOpId = kNumCoreOps - 1, SPOOL_PRIMITIVES(SPOOL_OP_ID) kNumBuiltInOps };
#undef SPOOL_OP_ID
static_assert(kNumBuiltInOps <= OpDef::kMaxId);

#define SPOOL_DECLARE_OP(Name, ...) extern const OpDef k##Name;
SPOOL_PRIMITIVES(SPOOL_DECLARE_OP)
#undef SPOOL_DECLARE_OP

// Every built-in op, in the order of their ids.
absl::Span<const OpDef* const> All();

// The built-in op called `name`, or null.
const OpDef* Find(std::string_view name);

}  // namespace spool::ops
