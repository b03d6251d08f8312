// The operators that reduce, accumulate or sort along axes.
#include <spool/onnx/import/operators.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/cumulative.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/rearrange.h>
#include <spool/ops/reduce.h>
#include <spool/ops/slice.h>
#include <spool/ops/softmax.h>
#include <spool/ops/sort.h>
#include <spool/ops/statistics.h>

#include <cmath>

namespace spool::internal::onnx {
namespace {

using Reducer = Tensor (*)(const Tensor& x, const Axes& axes, const ReduceOptions& options);

Tensor Reduced(const Call& c, Reducer reduce) {
  const Tensor x = c.x();
  Axes axes = AxesOf(c.ListOrInput("axes", 1), x.rank());
  if (axes.empty() && !c.Flag("noop_with_empty_axes")) axes = Axes::Iota(x.rank());
  return Cast(reduce(x, axes, {c.Flag("keepdims", true)}), x.dtype());
}

Tensor Fractional(const Tensor& x) { return IsFloating(x.dtype()) ? Widen(x) : Cast(x, DType::kF64); }

// The greatest of nothing is the least value of the dtype, and the other way round.
template <bool kGreatest>
Tensor Extreme(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  if (x.size() > 0) return kGreatest ? Max(x, axes, options) : Min(x, axes, options);
  const DType dtype = x.dtype();
  const Number floating = kGreatest ? -INFINITY : INFINITY;
  const Number end = IsDifferentiable(dtype) ? floating : kGreatest ? MinInteger(dtype) : MaxInteger(dtype);
  return Full(Checked(Sum(x, axes, options)).shape(), end, dtype);
}

Tensor PositionOf(const Call& c, Tensor (*find)(const Tensor&, int64_t, const ReduceOptions&)) {
  const int64_t axis = c.Int("axis", 0);
  const ReduceOptions options{c.Flag("keepdims", true)};
  if (!c.Flag("select_last_index")) return find(c.x(), axis, options);
  return c.x().dim(axis) - 1 - find(Flip(c.x(), axis), axis, options);
}

Tensor Accumulated(const Call& c, Tensor (*accumulate)(const Tensor&, int64_t), int first) {
  Tensor x = c.x();
  const int axis = AxisOf(c.ReadInteger(1), x.rank());
  if (c.Flag("reverse")) x = Flip(x, axis);
  if (c.Flag("exclusive") && x.size() > 0)
    x = Concat({Full(x.shape().With(axis, 1), first, x.dtype()), Slice(x, axis, 0, -1)}, axis);
  x = Cast(accumulate(x, axis), x.dtype());
  return c.Flag("reverse") ? Flip(x, axis) : x;
}

Values Top(const Call& c) {
  const int64_t k = c.Has(1) ? c.ReadInteger(1) : c.Int("k");
  const int axis = AxisOf(c.Int("axis", -1), c.x().rank());
  if (k < 0 || k > c.x().dim(axis)) Refuse("axis ", axis, " of ", c.x(), " does not have ", k, " entries");
  const Tensor indices = Slice(ArgSort(c.x(), {axis, c.Flag("largest", true)}), axis, 0, k);
  return {TakeAlongAxis(c.x(), indices, axis), indices};
}

// Before opset 13, these work on all the axes from theirs on.
Tensor AlongLines(const Call& c, Tensor (*f)(const Tensor&, int64_t)) {
  const Tensor x = c.x();
  if (c.opset() >= 13) return f(x, c.Int("axis", -1));
  return Reshape(f(Flatten(x, c.Int("axis", 1)), -1), x.shape());
}

Tensor Hardmax(const Tensor& x, int64_t axis) {
  const Tensor positions = AlongAxis(Arange(x.dim(axis)), AxisOf(axis, x.rank()), x.rank());
  return Cast(ArgMax(x, axis, kKeep) == positions, x.dtype());
}

#define SPOOL_REDUCING(name, ...)                                                                                    \
  {                                                                                                                  \
    name, SPOOL_RUN(Reduced(c, [](const Tensor& x, const Axes& a, const ReduceOptions& o) { return __VA_ARGS__; })), \
        "axes keepdims noop_with_empty_axes", 0b10                                                                   \
  }

// clang-format off
constexpr Operator kReductionOperators[] = {
    SPOOL_REDUCING("ReduceSum",       Sum(x, a, o)),
    SPOOL_REDUCING("ReduceMean",      Mean(Fractional(x), a, o)),
    SPOOL_REDUCING("ReduceProd",      Prod(x, a, o)),
    SPOOL_REDUCING("ReduceMax",       Extreme<true>(x, a, o)),
    SPOOL_REDUCING("ReduceMin",       Extreme<false>(x, a, o)),
    SPOOL_REDUCING("ReduceL1",        Sum(Abs(x), a, o)),
    SPOOL_REDUCING("ReduceL2",        Norm(Fractional(x), a, {o.keep_dims})),
    SPOOL_REDUCING("ReduceSumSquare", Sum(Square(Widen(x)), a, o)),
    SPOOL_REDUCING("ReduceLogSum",    Log(Sum(Fractional(x), a, o))),
    SPOOL_REDUCING("ReduceLogSumExp", LogSumExp(Fractional(x), a, o)),

    {"ArgMax",       SPOOL_RUN(PositionOf(c, ArgMax)), "axis keepdims select_last_index"},
    {"ArgMin",       SPOOL_RUN(PositionOf(c, ArgMin)), "axis keepdims select_last_index"},
    {"CumSum",       SPOOL_RUN(Accumulated(c, CumSum, 0)), "exclusive reverse", 0b10},
    {"CumProd",      SPOOL_RUN(Accumulated(c, CumProd, 1)), "exclusive reverse", 0b10},
    {"LogCumSumExp", SPOOL_RUN(LogCumSumExp(c.x(), c.Int("axis", 0))), "axis"},
    {"TopK",         Top, "axis k largest sorted", 0b10},
    {"Softmax",      SPOOL_RUN(AlongLines(c, Softmax)), "axis"},
    {"LogSoftmax",   SPOOL_RUN(AlongLines(c, LogSoftmax)), "axis"},
    {"Hardmax",      SPOOL_RUN(AlongLines(c, Hardmax)), "axis"},
};
// clang-format on

}  // namespace

absl::Span<const Operator> ReductionOperators() { return kReductionOperators; }

}  // namespace spool::internal::onnx
