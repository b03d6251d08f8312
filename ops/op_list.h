// The primitives: the built-in ops from which all the public functions are composed.
#pragma once

#include <spool/abstract/op_def.h>
#include <spool/ops/elementwise/elementwise_list.h>

#include <absl/types/span.h>

#include <string_view>

// X(name). Each is defined, and its inputs described, beside the public functions of its family.
// clang-format off
#define SPOOL_FACTORISATIONS(X)                                                             \
  X(Cholesky) X(Eigh) X(Qr) X(Svd) X(Solve) X(SolveTriangular) X(Det) X(LogAbsDet) X(Cofactors)
#define SPOOL_OTHER_OPS(X)                                                                    \
  X(Cast) X(ToDevice) X(StopGradient) X(StraightThrough) X(Iota)                              \
  X(CheckDivisor) X(CheckRange) X(Assert) X(AllFinite) X(Flip) X(Pad)                         \
  X(Reshape) X(Permute) X(BroadcastTo) X(Slice) X(Unslice) X(UpdateSlice) X(Split) X(Concat)  \
  X(Sum) X(Mean) X(Max) X(Min) X(ArgMax) X(ArgMin) X(ArgSort) X(Prod)                         \
  X(CumSum) X(CumProd) X(LogCumSumExp) X(Recurrence)                                          \
  X(Gather) X(Scatter) X(ScatterAdd)                                                          \
  X(MatMul) X(Linear) X(LinearGrad) X(Conv) X(ConvInputGrad) X(ConvWeightGrad)                \
  X(FusedLinear) X(FusedConv)                                                                 \
  SPOOL_FACTORISATIONS(X)                                                                     \
  X(MaxPool) X(MaxPoolGrad) X(AvgPool) X(AvgPoolGrad)                                         \
  X(Softmax) X(SoftmaxGrad) X(LogSoftmax) X(LogSoftmaxGrad) X(ClassLoss) X(ClassLossGrad)     \
  X(LogSumExp)                                                                                \
  X(Normalize) X(NormalizeGrad) X(Attention) X(AttentionGrad) X(Lstm) X(LstmGrad)             \
  X(Gru) X(GruGrad) X(NextKey) X(RandomUniform) X(RandomNormal) X(RandomInteger)              \
  X(TimesSlope) X(TrackMoments) X(AdamUpdate) \
  X(ViewAsReal) X(ViewAsComplex) X(ComplexProduct)
// clang-format on

#define SPOOL_PRIMITIVES(X) SPOOL_ELEMENTWISE_OPS(X) SPOOL_OTHER_OPS(X)

namespace spool::ops {

#define SPOOL_OP_ID(Name, ...) k##Name##Id,
// The ids of the primitives.
enum PrimitiveId : int { kLastCoreOpId = internal::kNumCoreOps - 1, SPOOL_PRIMITIVES(SPOOL_OP_ID) kNumBuiltInOps };
#undef SPOOL_OP_ID
static_assert(kNumBuiltInOps <= OpDef::kMaxId);

#define SPOOL_DECLARE_OP(Name, ...) extern const OpDef k##Name;
SPOOL_PRIMITIVES(SPOOL_DECLARE_OP)
#undef SPOOL_DECLARE_OP

// Every built-in op, in the order of their ids.
absl::Span<const OpDef* const> All();

// The built-in op, or the plugin's, that is called `name`, or null.
const OpDef* Find(std::string_view name);

}  // namespace spool::ops

namespace spool::internal {

// Lets ops::Find find `def`, for as long as the process lasts.
void AddNamedOp(std::shared_ptr<const OpDef> def);
std::vector<const OpDef*> AddedOps();

inline bool IsFactorisation(const OpDef& def) {
#define SPOOL_IS_THIS(Name) def.id == ops::k##Name##Id ||
  return SPOOL_FACTORISATIONS(SPOOL_IS_THIS) false;
#undef SPOOL_IS_THIS
}

// Whether a built-in elementwise op is arithmetic: its inputs and its result share a dtype.
inline bool KeepsDType(const OpDef& def) {
#define SPOOL_KEEPS_DTYPE(Name, arity, domain, form) Form::form == Form::kArithmetic,
  static constexpr bool kKeeps[] = {SPOOL_ELEMENTWISE_OPS(SPOOL_KEEPS_DTYPE)};
#undef SPOOL_KEEPS_DTYPE
  return kKeeps[def.id - kNumCoreOps];
}

// Whether a fused product can apply `op` to its result.
bool IsActivation(const OpDef& op);

inline bool IsBuiltInElementwise(const OpDef& def) {
  return def.id >= kNumCoreOps && def.id < kNumCoreOps + kNumElementwiseOps;
}

}  // namespace spool::internal
