#include <spool/backends/cuda/launchers/axis.h>
#include <spool/backends/cuda/launchers/launchers.h>
#include <spool/backends/cuda/launchers/norms.h>

#include <cmath>

namespace spool::internal::cuda {
namespace {

Axes AllBut(int rank, const Axes& axes) {
  Axes others;
  for (int axis = 0; axis < rank; ++axis) {
    if (!axes.Contains(axis)) others.push_back(axis);
  }
  return others;
}

}  // namespace

Norm::Norm(Job& job, Attrs attrs, const Array& x)
    : job_(job),
      across_(attrs[attr::kAcrossBatch]),
      centre_(attrs[attr::kCentre]),
      floor_(std::sqrt(attrs[attr::kEps]), DType::kF64),
      x_(x),
      channel_axes_(attrs[attr::kAxis]),
      group_axes_(channel_axes_) {
  if (!across_) {
    const int64_t axis = attrs[attr::kAxis];
    const int64_t groups = attrs[attr::kGroups];
    x_ = job.Dense(x).Reshaped(
        {x.shape.First(axis).Product(), groups, x.shape[axis] / groups, x.shape.From(axis + 1).Product()});
    channel_axes_ = {1, 2};
    group_axes_ = {0, 1};
  }
  groups_ = x_.shape.Permuted(group_axes_).Product();
}

TensorSpec Norm::StatisticsSpec(DType dtype, int64_t groups) {
  return {Widened(dtype), {GroupTable::kStatistics, (groups + kPack - 1) / kPack * kPack}};
}

Array Norm::Grouped(const Array& array) const {
  return across_ || !array ? array : job_.Dense(array).Reshaped(x_.shape);
}

// Gives each element of x the one of `values` that its place along `axes` numbers. Those follow each other on the last
// axis of `values`.
Array Norm::Spread(Array values, const Axes& axes) const {
  const Dims steps = DenseStrides(x_.shape.Permuted(axes));
  const int64_t unit = values.strides.back();
  values.shape = x_.shape;
  values.strides = Dims::Filled(x_.rank(), 0);
  for (int i = 0; i < axes.size(); ++i) values.strides[axes[i]] = steps[i] * unit;
  return values;
}

void Norm::Measure(const Array& statistics) const {
  if (x_.size() == 0) return;
  const Axes others = AllBut(x_.rank(), group_axes_);
  const Fold fold(job_, x_.shape, OrderOf(x_), others, /*always_merges=*/true);
  Array origins = x_;
  for (const int64_t axis : others) origins.strides[axis] = 0;
  fold.Launch(MomentsKernels(x_.dtype), {fold.teams(),
                                         centre_,
                                         floor_,
                                         fold.Terms(x_),
                                         fold.Terms(origins),
                                         x_.Permuted(group_axes_.Then(others)),
                                         {statistics, statistics.shape[1]}});
}

Array Norm::Measured(const Array& statistics) const {
  if (statistics) return statistics;
  Array table = job_.Scratch(StatisticsSpec(x_.dtype, groups_));
  if (across_) Measure(table);
  return table;
}

View Norm::InOrder(const Array& array) const { return array ? array.Permuted(OrderOf(x_)) : array; }

NormalizeParams Norm::Params(const Array& weight, const Array& addend, const Array& output,
                             const Array& statistics) const {
  NormalizeParams params{};
  params.groups = groups_;
  params.size = x_.size() / groups_;
  params.centre = centre_;
  params.floor = floor_;
  params.input = InOrder(x_);
  params.weight = InOrder(Spread(weight, channel_axes_));
  params.addend = InOrder(Grouped(addend));
  params.output = InOrder(Grouped(output));
  params.statistics = {InOrder(Spread(statistics, group_axes_)), statistics.shape[1]};
  return params;
}

void Norm::Apply(const Forward& forward) const {
  if (x_.size() == 0) return;
  NormalizeParams params = Params(forward.weight, forward.addend, forward.output, Measured(forward.statistics));
  params.bias = InOrder(Spread(forward.bias, channel_axes_));
  params.relu = forward.relu;
  if (across_) return job_.Launch(NormalizeElementsKernel(x_.dtype, false), Job::Packs(x_.size()), params);
  job_.Launch(NormalizeGroupsKernel(x_.dtype, false), Job::Blocks(groups_, params.size), params);
}

void Norm::Differentiate(const Backward& backward) const {
  if (x_.size() == 0) {
    job_.Zero(backward.of_weight);
    return job_.Zero(backward.of_bias);
  }
  const Array statistics = Measured(backward.statistics);
  const int64_t pitch = statistics.shape[1];
  const Array slopes = across_ ? job_.Scratch({statistics.dtype, {GroupTable::kSlopes, pitch}}) : Array();
  const Array g = Grouped(backward.cotangent);
  NormalizeParams params = Params(backward.weight, backward.addend, backward.of_input, statistics);
  params.bias = InOrder(backward.mask ? backward.masked : g);
  params.copy = InOrder(Grouped(backward.copy));
  if (across_) params.slopes = {InOrder(Spread(slopes, group_axes_)), pitch};
  if (!across_) job_.Launch(NormalizeGroupsKernel(x_.dtype, true), Job::Blocks(groups_, params.size), params);

  const Fold fold(job_, x_.shape, OrderOf(x_), AllBut(x_.rank(), channel_axes_), /*always_merges=*/true);
  fold.Launch(AffineGradKernels(x_.dtype), {.teams = fold.teams(),
                                            .input = fold.Terms(x_),
                                            .cotangent = fold.Terms(g),
                                            .addend = fold.Terms(backward.second_cotangent),
                                            .mask = fold.Terms(backward.mask),
                                            .masked = fold.Terms(backward.masked),
                                            .statistics = {fold.Terms(Spread(statistics, group_axes_)), pitch},
                                            .of_weight = backward.of_weight,
                                            .of_bias = backward.of_bias,
                                            .slopes = {slopes, pitch}});
  if (across_) job_.Launch(NormalizeElementsKernel(x_.dtype, true), Job::Packs(x_.size()), params);
}

void TrackMoments(Job& job, Attrs attrs, const Array& statistics, int64_t size, absl::Span<const Array> before,
                  absl::Span<const Array> after) {
  const int64_t channels = before[0].size();
  job.Launch(TrackKernel(statistics.dtype), Job::Blocks(1, channels * kPack),
             {channels,
              size,
              attrs[attr::kEqualShares],
              Array(attrs[attr::kMomentum], DType::kF64),
              {statistics, statistics.shape[1]},
              {before[0], before[1], before[2]},
              {after[0], after[1], after[2]}});
}

void LaunchNormalize(Job& job, const Call& call) {
  const Norm norm(job, call.op().attrs(), call.input(0));
  if (call.Is(ops::kNormalize)) return norm.Apply({call.input(1), call.input(2), call.output()});
  norm.Differentiate({call.input(1), call.input(2), call.output(0), call.output(1), call.output(2)});
}

void LaunchTrackMoments(Job& job, const Call& call) {
  const Array x = call.input(0);
  // An eps keeps a variance of 0 from being measured again.
  const Attribute over_batch[] = {
      {&attr::kAxis, int64_t{1}}, {&attr::kAcrossBatch, true}, {&attr::kCentre, true}, {&attr::kEps, 1.0}};
  const Array statistics = job.Scratch(Norm::StatisticsSpec(x.dtype, x.shape[1]));
  Norm(job, Attrs(over_batch), x).Measure(statistics);
  TrackMoments(job, call.op().attrs(), statistics, x.size() / x.shape[1], {call.input(1), call.input(2), call.input(3)},
               {call.output(0), call.output(1), call.output(2)});
}

}  // namespace spool::internal::cuda
