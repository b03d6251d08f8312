// Products, norms and losses.
#include <spool/onnx/import/operators.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/einsum.h>
#include <spool/ops/factorisation.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/norm.h>
#include <spool/ops/rearrange.h>
#include <spool/ops/reduce.h>
#include <spool/ops/slice.h>
#include <spool/ops/softmax.h>
#include <spool/ops/statistics.h>

namespace spool::internal::onnx {
namespace {

Values Gemm(const Call& c) {
  const DType dtype = c.x().dtype();
  const Tensor a = c.Flag("transA") && c.x().rank() > 1 ? Transpose(c.x()) : c.x();
  const Tensor weight = c.Flag("transB") ? c.x(1, 2, 2) : Transpose(c.x(1, 2, 2));
  const double alpha = c.Float("alpha", 1);
  const double beta = c.Float("beta", 1);
  if (alpha == 1 && beta == 1) return Linear(a, weight, c.Optional(2));
  const auto wide = [&](const Tensor& x) { return Cast(x, IsFloating(dtype) ? Widened(dtype) : DType::kF64); };
  const Tensor product = alpha * Linear(wide(a), wide(weight));
  return Cast(c.Has(2) && beta != 0 ? product + beta * wide(c.x(2)) : product, dtype);
}

// Each group's weights meet every row, which takes far less memory than a copy of them for each.
Values GroupedMatMul(const Call& c) {
  const Tensor weights = c.Flag("transB") ? Transpose(c.x(1, 3, 3)) : c.x(1, 3, 3);
  Tensor products = Transpose(MatMul(Widen(c.x(0, 2, 2)), Widen(weights)), 0, 1);
  if (c.Has(3)) products += c.x(3);
  const Tensor groups = c.x(2, 2, 2);
  const Tensor indices = BroadcastTo(Unsqueeze(groups, -1), groups.shape().Then(weights.dim(2)));
  return RoundLike(TakeAlongAxis(products, indices, 1), c.x());
}

Values BatchNormalization(const Call& c) {
  const Tensor x = Widen(c.x());
  const auto per_channel = [&](const Tensor& values) { return AlongAxis(Cast(values, x.dtype()), 1, x.rank()); };
  const auto normalized = [&](const Tensor& mean, const Tensor& variance) {
    const Tensor scale = Rsqrt(per_channel(variance) + c.Float("epsilon", 1e-5)) * per_channel(c.x(1));
    return RoundLike((x - per_channel(mean)) * scale + per_channel(c.x(2)), c.x());
  };
  if (!c.Flag("spatial", true)) Refuse("Spool lacks statistics that are not spatial");
  if (!c.Flag("training_mode")) return normalized(c.x(3), c.x(4));
  const Axes others = Axes::Iota(c.x(0, 2, kMaxRank).rank()).Without(1);
  const Tensor mean = Mean(x, others);
  const Tensor variance = Var(x, others, {.correction = 0});
  const double kept = c.Float("momentum", 0.9);
  const auto running = [&](const Tensor& before, const Tensor& now) {
    return RoundLike(kept * before + (1 - kept) * now, before);
  };
  return {normalized(mean, variance), running(c.x(3), mean), running(c.x(4), variance)};
}

// A norm over all the axes from that of the attribute on. `fused` takes one axis, with its weights.
template <class Fused>
Tensor NormalizedFromAxis(const Call& c, const Fused& fused) {
  const Tensor x = c.x();
  const int axis = AxisOf(c.Int("axis", -1), x.rank());
  const Tensor lines = Flatten(x, axis);
  const auto fits = [&](int i) { return !c.Has(i) || c.x(i).spec() == TensorSpec{x.dtype(), x.shape().From(axis)}; };
  if (fits(1) && fits(2))
    return Reshape(fused(lines, Flatten(c.x(1)), c.Has(2) ? Flatten(c.x(2)) : Tensor()), x.shape());
  const Tensor scaled = Reshape(fused(Widen(lines), {}, {}), x.shape()) * c.x(1);
  return RoundLike(c.Has(2) ? scaled + c.x(2) : scaled, c.x(1));
}

Values LayerNormalization(const Call& c) {
  const double eps = c.Float("epsilon", 1e-5);
  const Tensor y = NormalizedFromAxis(
      c, [&](const Tensor& x, const Tensor& weight, const Tensor& bias) { return LayerNorm(x, weight, bias, {eps}); });
  if (!c.Wants(1) && !c.Wants(2)) return y;
  const Tensor x = Cast(c.x(), c.Type("stash_type", DType::kF32));
  const Axes axes = Axes::Iota(x.rank()).From(AxisOf(c.Int("axis", -1), x.rank()));
  return {y, Mean(x, axes, kKeep), Rsqrt(Var(x, axes, {.keep_dims = true, .correction = 0}) + eps)};
}

Values RmsNormalization(const Call& c) {
  return NormalizedFromAxis(c, [&](const Tensor& x, const Tensor& weight, const Tensor&) {
    return RmsNorm(x, weight, {c.Float("epsilon", 1e-5)});
  });
}

// Before opset 21, each group has one weight.
Values GroupNormalization(const Call& c) {
  const int64_t groups = Bounded("num_groups", c.Int("num_groups"));
  const auto per_channel = [&](const Tensor& x) {
    return c.opset() >= 21 ? x : Flatten(BroadcastTo(Unsqueeze(x, 1), {groups, c.x().dim(1) / groups}));
  };
  return GroupNorm(c.x(), groups, per_channel(c.x(1)), per_channel(c.x(2)), {c.Float("epsilon", 1e-5)});
}

Values MeanVarianceNormalization(const Call& c) {
  const Tensor x = Widen(c.x());
  const Integers given = c.List<int64_t>("axes", {0, 2, 3});
  const Axes axes = given.empty() ? Axes::Iota(x.rank()) : given;
  const Tensor spread = Std(x, axes, {.keep_dims = true, .correction = 0}) + c.Float("epsilon", 1e-9);
  return RoundLike((x - Mean(x, axes, kKeep)) / spread, c.x());
}

Values LpNormalization(const Call& c) {
  return DivNoNan(c.x(),
                  Norm(c.x(), c.Int("axis", -1), {.keep_dims = true, .ord = static_cast<double>(c.Int("p", 2))}));
}

Values LocalResponseNormalization(const Call& c) {
  const Tensor x = Widen(c.x(0, 2, kMaxRank));
  const int64_t size = Bounded("size", c.Int("size"));
  const Tensor apart = Arange(x.dim(1)) - Unsqueeze(Arange(x.dim(1)), 1);
  const Tensor band = Cast(apart >= -((size - 1) / 2) && apart <= size / 2, x.dtype());
  const Tensor sums = MoveAxis(Linear(MoveAxis(Square(x), 1, -1), band), -1, 1);
  const double each = c.Float("alpha", 1e-4) / static_cast<double>(size);
  return RoundLike(x * Pow(c.Float("bias", 1) + each * sums, -c.Float("beta", 0.75)), c.x());
}

Tensor NegativeLogLikelihood(const Call& c, const Tensor& log_probabilities) {
  const Tensor target = c.x(1);
  const Tensor counts = c.Has("ignore_index") ? target != c.Int("ignore_index") : Ones(target.shape(), DType::kBool);
  const Tensor classes = Where(counts, target, 0);
  const Tensor weights =
      Where(counts, c.Has(2) ? Widen(Take(c.x(2), classes)) : Ones({}, log_probabilities.dtype()), 0);
  const Tensor losses =
      Where(counts, -Squeeze(TakeAlongAxis(log_probabilities, Unsqueeze(classes, 1), 1), 1) * weights, 0);
  const int reduction = c.Word("reduction", {"mean", "sum", "none"});
  return RoundLike(reduction == 2 ? losses : reduction == 1 ? Sum(losses) : Sum(losses) / Sum(weights), c.x());
}

Values SoftmaxCrossEntropy(const Call& c) {
  const Tensor log_probabilities = LogSoftmax(Widen(c.x()), 1);
  return {NegativeLogLikelihood(c, log_probabilities), RoundLike(log_probabilities, c.x())};
}

// clang-format off
constexpr Operator kNetworkOperators[] = {
    {"MatMul",                    SPOOL_RUN(MatMul(c.x(), c.x(1)))},
    {"Gemm",                      Gemm, "alpha beta transA transB"},
    {"GroupedMatMul",             GroupedMatMul, "transB"},
    {"Einsum",                    SPOOL_RUN(Cast(Einsum(c.String("equation"), c.All()), c.x().dtype())), "equation"},
    {"Det",                       SPOOL_RUN(Det(c.x()))},
    {"BatchNormalization",        BatchNormalization, "epsilon momentum spatial training_mode", 0, 7},
    {"LayerNormalization",        LayerNormalization, "axis epsilon stash_type"},
    {"RMSNormalization",          RmsNormalization, "axis epsilon stash_type"},
    {"GroupNormalization",        GroupNormalization, "epsilon num_groups stash_type"},
    {"InstanceNormalization",     SPOOL_RUN(GroupNorm(c.x(), c.x().dim(1), c.x(1), c.x(2), {c.Float("epsilon", 1e-5)})), "epsilon"},
    {"MeanVarianceNormalization", MeanVarianceNormalization, "axes epsilon"},
    {"LpNormalization",           LpNormalization, "axis p"},
    {"LRN",                       LocalResponseNormalization, "alpha beta bias size"},
    {"NegativeLogLikelihoodLoss", SPOOL_RUN(NegativeLogLikelihood(c, Widen(c.x()))), "ignore_index reduction"},
    {"SoftmaxCrossEntropyLoss",   SoftmaxCrossEntropy, "ignore_index reduction"},
};
// clang-format on

}  // namespace

absl::Span<const Operator> NetworkOperators() { return kNetworkOperators; }

}  // namespace spool::internal::onnx
