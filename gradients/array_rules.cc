// The rules for the ops that rearrange, reduce, index and make arrays.
#include <spool/abstract/execution/deferral.h>
#include <spool/abstract/op_call.h>
#include <spool/gradients/rule_tables.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/complex.h>
#include <spool/ops/complex/parts.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/rearrange.h>
#include <spool/ops/reduce.h>
#include <spool/ops/slice.h>

#include <cmath>

namespace spool::internal {
namespace {

using namespace ops;  // NOLINT(google-build-using-namespace): the table is easier to read without the prefix.

Axes Inverse(const Axes& order) {
  Axes inverse = order;
  for (int axis = 0; axis < order.size(); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

// Slice and Unslice undo each other, at the same place.
Tensor Resliced(const OpDef& opposite, const Step& s) {
  return OpCall(opposite, s.g()).SetAll(s.attrs()).Set(attr::kLength, s.shape(0)[s.attr(attr::kAxis)]).Run();
}

Tensor SplitRule(const Step& s) {
  const int64_t axis = s.attr(attr::kAxis);
  TensorList parts(s.record().cotangents.begin(), s.record().cotangents.end());
  for (int i = 0; i < s.num_outputs(); ++i) {
    if (!parts[i].defined()) parts[i] = Zeros(s.shape(0).With(axis, SizeOfPart(s.attr(attr::kSizes), i)), s.dtype(0));
  }
  return OpCall(kConcat).AddAll(parts).Set(attr::kAxis, axis).Run();
}

void ConcatRule(const Step& s, absl::Span<Tensor> cotangents) {
  const int64_t axis = s.attr(attr::kAxis);
  int64_t start = 0;
  for (int i = 0; i < s.num_inputs(); start += s.shape(i++)[axis]) {
    if (s.needs(i)) cotangents[i] = Slice(s.g(), axis, start, start + s.shape(i)[axis]);
  }
}

// Lines a reduction's result up with its input.
Tensor Unreduced(const Step& s, const Tensor& reduced) {
  if (reduced.rank() == 0) return reduced;
  Shape shape = s.shape(0);
  for (const int64_t axis : s.attr(attr::kAxes)) shape[axis] = 1;
  return Reshape(reduced, shape);
}

Tensor MeanRule(const Step& s) {
  int64_t count = 1;
  for (const int64_t axis : s.attr(attr::kAxes)) count *= s.shape(0)[axis];
  return BroadcastTo(Unreduced(s, s.g() / count), s.shape(0));
}

Tensor ExtremeRule(const Step& s) {
  return Fused([&] {
    const Tensor chosen = s.x() == Unreduced(s, s.y()) || IsNan(s.x());
    return Where(chosen, Unreduced(s, s.g()) / Sum(chosen, s.attr(attr::kAxes), {.keep_dims = true}), 0);
  });
}

Tensor GatherRule(const Step& s) {
  return OpCall(kScatterAdd, Zeros(s.shape(0), s.dtype(0)), s.input(1), s.g()).SetAll(s.attrs()).Run();
}

// These read and write at the step's indices.
Tensor Pick(const Step& s, const Tensor& x) { return OpCall(kGather, x, s.b()).SetAll(s.attrs()).Run(); }
Tensor Place(const Step& s, const Tensor& x, const Tensor& updates) {
  return OpCall(kScatter, x, s.b(), updates).SetAll(s.attrs()).Run();
}

Tensor ScatterRule(const Step& s) {
  if (s.attr(attr::kUnique)) return Pick(s, s.g());
  // An update that a later one overwrote has no effect.
  const int64_t axis = s.attr(attr::kAxis);
  const Tensor order = BroadcastTo(
      Reshape(Arange(s.b().dim(axis)), Shape::Filled(s.b().rank(), 1).With(axis, s.b().dim(axis))), s.shape(1));
  return Where(Pick(s, Place(s, Zeros(s.shape(0), DType::kI64), order)) == order, Pick(s, s.g()), 0);
}

// Each entry of `x` moved one step on in the direction that the op runs in, or one step back. `first` fills the gap.
Tensor Shifted(const Step& s, const Tensor& x, double first, bool back = false) {
  const int64_t axis = s.attr(attr::kAxis);
  if (x.size() == 0) return x;
  const Tensor gap = Full(x.shape().With(axis, 1), first, x.dtype());
  return s.attr(attr::kReverse) == back ? Concat({gap, Slice(x, axis, 0, -1)}, axis)
                                        : Concat({Slice(x, axis, 1, INT64_MAX), gap}, axis);
}

template <class... Operands>
Tensor Backwards(const OpDef& running, const Step& s, const Operands&... operands) {
  return OpCall(running, operands...).SetAll(s.attrs()).Set(attr::kReverse, !s.attr(attr::kReverse)).Run();
}

// The whole cotangent of each running total, where `carry` is its slope in the total before it.
Tensor Carried(const Step& s, const Tensor& carry) {
  return Backwards(kRecurrence, s, Shifted(s, carry, 0, /*back=*/true), s.g());
}

Tensor LogCumSumExpRule(const Step& s) {
  const Tensor before = Shifted(s, s.y(), -INFINITY);
  return ChainProduct(Carried(s, ShareOfExp(before, s.x())), ShareOfExp(s.x(), before));
}

void RecurrenceRule(const Step& s, absl::Span<Tensor> cotangents) {
  cotangents[1] = Carried(s, s.a());
  if (s.needs(0)) cotangents[0] = ChainProduct(cotangents[1], Shifted(s, s.y(), 0));
}

// clang-format off
constexpr RuleEntry kArrayRules[] = {
    {kCast,        Reads::kNothing, [](const Step& s) { return CastWithHints(s.g(), s.dtype(0), {.may_wait = true}); }},
    {kToDevice,    Reads::kNothing, [](const Step& s) { return CopyToDevice(s.g(), s.attr(attr::kSource),
                                                                            !s.attr(attr::kTransposed)); }},
    {kReshape,     Reads::kNothing, [](const Step& s) { return Reshape(s.g(), s.shape(0)); }},
    {kPermute,     Reads::kNothing, [](const Step& s) { return Permute(s.g(), Inverse(s.attr(attr::kOrder))); }},
    {kFlip,        Reads::kNothing, [](const Step& s) { return Flip(s.g(), s.attr(attr::kAxes)); }},
    {kViewAsReal,    Reads::kNothing, [](const Step& s) { return ViewAsComplex(s.g()); }},
    {kViewAsComplex, Reads::kNothing, [](const Step& s) { return ViewAsReal(s.g()); }},
    {kComplexProduct, {Reads::kB, [](const Step& s) { return ProductOfPairs(s.g(), s.b(), !s.attr(attr::kConjugate)); }},
                      {Reads::kA, [](const Step& s) { return s.attr(attr::kConjugate) ? ProductOfPairs(s.a(), s.g(), true)
                                                                                      : ProductOfPairs(s.g(), s.a(), true); }}},
    {kBroadcastTo, Reads::kNothing, [](const Step& s) { return s.g(); }},
    {kSlice,       Reads::kNothing, [](const Step& s) { return Resliced(kUnslice, s); }},
    {kUnslice,     Reads::kNothing, [](const Step& s) { return Resliced(kSlice, s); }},
    {kUpdateSlice, {Reads::kNothing, [](const Step& s) { return OpCall(kUpdateSlice, s.g(), Zeros(s.shape(1), s.dtype(1)))
                                                                    .SetAll(s.attrs()).Run(); }},
                   {Reads::kNothing, [](const Step& s) { return UpdatedPart(s.g(), s.shape(1), s.attrs()); }}},
    {kSplit,       Reads::kNothing, [](const Step& s) { return SplitRule(s); }},
    {kConcat,      GradientRule::Jointly(Reads::kNothing, ConcatRule)},

    {kSum,         Reads::kNothing, [](const Step& s) { return BroadcastTo(Unreduced(s, s.g()), s.shape(0)); }},
    {kMean,        Reads::kNothing, [](const Step& s) { return MeanRule(s); }},
    {kMax,         Reads::kInput | Reads::kOutput, [](const Step& s) { return ExtremeRule(s); }},
    {kMin,         Reads::kInput | Reads::kOutput, [](const Step& s) { return ExtremeRule(s); }},

    {kCumSum,       Reads::kNothing, [](const Step& s) { return Backwards(kCumSum, s, s.g()); }},
    {kCumProd,      Reads::kInput | Reads::kOutput, [](const Step& s) { return ChainProduct(Carried(s, s.x()), Shifted(s, s.y(), 1)); }},
    {kLogCumSumExp, Reads::kInput | Reads::kOutput, [](const Step& s) { return LogCumSumExpRule(s); }},
    {kRecurrence,   GradientRule::Jointly(Reads::kA | Reads::kOutput, RecurrenceRule)},

    {kGather,      Reads::kB, [](const Step& s) { return GatherRule(s); }},
    {kScatter,     {Reads::kB, [](const Step& s) { return Place(s, s.g(), Zeros(s.shape(2), s.dtype(2))); }},
                   {},
                   {Reads::kB, [](const Step& s) { return ScatterRule(s); }}},
    {kScatterAdd,  {Reads::kNothing, [](const Step& s) { return s.g(); }},
                   {},
                   {Reads::kB, [](const Step& s) { return Pick(s, s.g()); }}},

    {kStraightThrough, {Reads::kNothing, [](const Step&) { return 0; }},
                       {Reads::kNothing, [](const Step&) { return 1; }}},

    {kStopGradient, kConstant}, {kArgMax, kConstant}, {kArgMin, kConstant}, {kArgSort, kConstant},
    {kIota, kConstant}, {kCheckDivisor, kConstant}, {kCheckRange, kConstant}, {kAssert, kConstant},
    {kAllFinite, kConstant}, {kTrackMoments, kConstant}, {kAdamUpdate, kConstant},
    {kNextKey, kConstant}, {kRandomUniform, kConstant}, {kRandomNormal, kConstant}, {kRandomInteger, kConstant},
};
// clang-format on

}  // namespace

absl::Span<const RuleEntry> ArrayRules() { return kArrayRules; }

}  // namespace spool::internal
