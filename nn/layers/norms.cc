#include <spool/abstract/execution/deferral.h>
#include <spool/abstract/op_call.h>
#include <spool/devices/collectives.h>
#include <spool/devices/ranks/ranks.h>
#include <spool/nn/layers/initialise.h>
#include <spool/nn/layers/layer_scope.h>
#include <spool/nn/norms.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/network/moments.h>
#include <spool/ops/norm.h>
#include <spool/ops/op_list.h>
#include <spool/ops/reduce.h>
#include <spool/ops/slice.h>

namespace spool::nn {
namespace {

using internal::PublicCall;
using internal::ReadIfDefined;

Variable Filled(const char* layer, bool wanted, const Shape& shape, double value, DType dtype) {
  PublicCall call(layer);
  if (!wanted) return {};
  return Variable(IsFloating(dtype) ? Full(shape, value, dtype)
                                    : call.Refuse("needs a floating dtype, but got ", dtype));
}

Tensor Flat(const Variable& variable) { return variable.defined() ? spool::Flatten(variable) : Tensor(); }

// One value for each channel, in the dtype that `x` is computed in, and ready to broadcast against it.
Tensor PerChannel(const Tensor& values, const Tensor& x) {
  return Reshape(Cast(values, Widened(x.dtype())), Shape::Filled(x.rank() - 1, 1).With(0, x.dim(1)));
}

// Gives normalise(x with its last axes as one), in the shape of x.
template <class Normalise>
Tensor OverLastAxes(const char* layer, const Tensor& x, const Shape& shape, const Normalise& normalise) {
  PublicCall call(layer, x);
  const int leading = x.rank() - shape.size();
  if (shape.empty() || leading < 0 || x.shape().From(leading) != shape) call.Refuse(x, " does not end in ", shape);
  return call.failed() ? call.error() : Reshape(normalise(spool::Flatten(x, leading)), x.shape());
}

}  // namespace

LayerNorm::LayerNorm(const Shape& normalized_shape, const NormLayerOptions& options)
    : weight(Filled("nn::LayerNorm", options.affine, normalized_shape, 1, options.dtype)),
      bias(Filled("nn::LayerNorm", options.affine && options.bias, normalized_shape, 0, options.dtype)),
      shape(normalized_shape),
      eps(options.eps) {}

Tensor LayerNorm::operator()(const Tensor& x) const {
  const internal::LayerScope layer(weight);
  return OverLastAxes("nn::LayerNorm", x, shape,
                      [this](const Tensor& rows) { return spool::LayerNorm(rows, Flat(weight), Flat(bias), {eps}); });
}

void LayerNorm::Visit(Visitor& visit) {
  visit("weight", weight);
  visit("bias", bias);
}

RmsNorm::RmsNorm(const Shape& normalized_shape, const RmsNormOptions& options)
    : weight(Filled("nn::RmsNorm", options.affine, normalized_shape, 1, options.dtype)),
      shape(normalized_shape),
      eps(options.eps) {}

Tensor RmsNorm::operator()(const Tensor& x) const {
  const internal::LayerScope layer(weight);
  const double added = eps.value_or(x.dtype() == DType::kF64 ? 0x1p-52 : 0x1p-23);
  return OverLastAxes("nn::RmsNorm", x, shape,
                      [&](const Tensor& rows) { return spool::RmsNorm(rows, Flat(weight), {added}); });
}

GroupNorm::GroupNorm(int64_t group_count, int64_t channels, const NormLayerOptions& options)
    : weight(Filled("nn::GroupNorm", options.affine, channels, 1, options.dtype)),
      bias(Filled("nn::GroupNorm", options.affine && options.bias, channels, 0, options.dtype)),
      groups(group_count),
      eps(options.eps) {}

Tensor GroupNorm::operator()(const Tensor& x) const {
  const internal::LayerScope layer(weight);
  return spool::GroupNorm(x, groups, ReadIfDefined(weight), ReadIfDefined(bias), {eps});
}

void GroupNorm::Visit(Visitor& visit) {
  visit("weight", weight);
  visit("bias", bias);
}

BatchNorm::BatchNorm(int64_t channels, const BatchNormOptions& options)
    : weight(Filled("nn::BatchNorm", options.affine, channels, 1, options.dtype)),
      bias(Filled("nn::BatchNorm", options.affine, channels, 0, options.dtype)),
      running_mean(Filled("nn::BatchNorm", true, channels, 0, Widened(options.dtype))),
      running_var(Filled("nn::BatchNorm", true, channels, 1, Widened(options.dtype))),
      num_batches_tracked(Zeros({}, DType::kI64)),
      eps(options.eps),
      momentum(options.momentum),
      ranks(options.ranks) {}

Tensor BatchNorm::operator()(const Tensor& x) const {
  const internal::LayerScope layer(running_mean);
  PublicCall call("nn::BatchNorm", x, running_mean.cell());
  const int64_t channels = running_mean.cell().size();
  const DType dtype = weight.defined() ? weight.dtype() : running_mean.dtype();
  if (x.rank() < 2 || x.dim(1) != channels ||
      (x.dtype() != dtype && (weight.defined() || Widened(x.dtype()) != dtype))) {
    call.Refuse("needs ", dtype, "[batch,", channels, ",...], but got ", x);
  }
  const bool over_ranks = ranks.size() > 1 && training.Get();
  if (call.failed() && over_ranks) internal::Abandon(ranks, cast<ErrorHandle>(call.error().handle())->error());
  if (call.failed()) return call.error();
  if (over_ranks) return OverRanks(x);
  const DType wide = Widened(x.dtype());
  const auto per_channel = [&](const Tensor& values) { return PerChannel(values, x); };

  if (!training.Get()) {
    Tensor scale = Rsqrt(per_channel(running_var) + eps);
    if (weight.defined()) scale *= per_channel(weight);
    return internal::Fused([&] {
      Tensor y = (Cast(x, wide) - per_channel(running_mean)) * scale;
      return Cast(bias.defined() ? std::move(y) + per_channel(bias) : y, x.dtype());
    });
  }

  Tensor y = spool::BatchNorm(x, ReadIfDefined(weight), ReadIfDefined(bias), {eps});
  if (CarriesError(y) || x.size() == 0) return y;
  Tensor tracked[3];
  OpCall(ops::kTrackMoments, x, running_mean.Read(), running_var.Read(), num_batches_tracked.Read())
      .Set(attr::kMomentum, momentum.value_or(0))
      .Set(attr::kEqualShares, !momentum.has_value())
      .Run(tracked);
  Tensor stored = AssignStatistics({running_mean, running_var, num_batches_tracked}, tracked);
  return CarriesError(stored) ? stored : y;
}

// Each rank sends its count, its means and its squared distances from those, which combine without cancellation.
Tensor BatchNorm::OverRanks(const Tensor& x) const {
  const Tensor wide = Cast(x, Widened(x.dtype()));
  const Axes others = Axes::Iota(x.rank()).Without(1);
  const int64_t count = x.shape().Without(1).Product();
  const Tensor own_mean = Sum(wide, others) / std::max<int64_t>(count, 1);
  const Tensor own_squares = Sum(Square(wide - PerChannel(own_mean, x)), others);
  const Tensor counted = ranks.ranks()->shares().CountsOnce();
  const Tensor own = Stack({OnesLike(own_mean), own_mean, own_squares});
  const Tensor all = AllGather(
      Unsqueeze(Cast(own, DType::kF64) * Constant<double>({static_cast<double>(count), 1, 1}, {3, 1}) * counted, 0),
      ranks);

  const Tensor counts = Select(all, 1, 0);
  const Tensor means = Select(all, 1, 1);
  const Tensor total = Sum(counts, 0);
  const Tensor mean = Sum(counts * means, 0) / Maximum(total, 1);
  const Tensor squares = Sum(Select(all, 1, 2) + counts * Square(means - mean), 0);
  Tensor scale = PerChannel(Rsqrt(squares / Maximum(total, 1) + eps), x);
  if (weight.defined()) scale *= PerChannel(weight, x);
  Tensor y = (wide - PerChannel(mean, x)) * scale;
  if (bias.defined()) y += PerChannel(bias, x);

  const auto latest = [&](const Tensor& statistic) { return Cast(StopGradient(statistic), wide.dtype()); };
  // A batch of one example or none has no variance, and so is passed over.
  const Tensor unbiased = squares / Maximum(total - 1, 0);
  Tensor tracked[3] = {running_mean, running_var, num_batches_tracked};
  internal::FollowMoments(latest(mean), latest(unbiased), momentum, tracked);
  Tensor stored = AssignStatistics({running_mean, running_var, num_batches_tracked}, tracked);
  return CarriesError(stored) ? stored : Cast(y, x.dtype());
}

void BatchNorm::Visit(Visitor& visit) {
  visit("weight", weight);
  visit("bias", bias);
  visit.Statistic("running_mean", running_mean);
  visit.Statistic("running_var", running_var);
  visit.Statistic("num_batches_tracked", num_batches_tracked);
  visit.TrainingMode(training);
}

}  // namespace spool::nn
