// Normalize and its gradient: shares the groups among threads.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/kernels/channel_norm.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>

#include <algorithm>

namespace spool::internal {
namespace {

// The input is row-major, or has its channels outermost.
AroundAxis AroundChannels(const StridedHandle& x, int64_t axis) {
  return x.dense() ? AroundAxis(x.shape(), axis) : AroundAxis({x.shape()[axis], x.shape().Without(axis).Product()}, 0);
}

// The input as [rows, groups], each of which has statistics of its own.
template <class T>
class Groups {
 public:
  explicit Groups(const CpuKernelCall& call)
      : shape_(AroundChannels(call.input(0), call.attr(attr::kAxis))),
        count_(call.attr(attr::kGroups)),
        channels_(shape_.size / count_),
        across_(call.attr(attr::kAcrossBatch)) {
    first_ = {
        .x = call.in<T>(0), .weight = call.in<T>(1), .centre = call.attr(attr::kCentre), .eps = call.attr(attr::kEps)};
    first_.channel_per_element = !across_ && shape_.inner == 1;
    first_.length = first_.channel_per_element ? channels_ : shape_.inner;
    first_.runs = across_ ? shape_.outer : (first_.channel_per_element ? 1 : channels_);
    first_.stride = across_ ? shape_.size * shape_.inner : shape_.inner;
    first_.channel_step = across_ ? 0 : 1;
  }

  int64_t rows() const { return across_ ? 1 : shape_.outer; }
  int64_t count() const { return count_; }
  int64_t cost() const { return 8 * first_.runs * first_.length + 100; }

  // Calls visit(the group, its first element, its first channel).
  template <class Visit>
  void With(int64_t row, int64_t index, const Visit& visit) const {
    const int64_t channel = index * channels_;
    const int64_t element = (row * shape_.size + channel) * shape_.inner;
    NormGroup<T> group = first_;
    group.x += element;
    group.weight += channel;
    visit(group, element, channel);
  }

 private:
  AroundAxis shape_;
  int64_t count_;
  int64_t channels_;
  bool across_;
  NormGroup<T> first_;
};

template <class T>
absl::Status Normalize(const CpuKernelCall& call) {
  const Groups<T> groups(call);
  const auto normalize = call.device().simd().of<T>().normalize;
  call.device().ParallelFor(groups.rows() * groups.count(), groups.cost(), [&](int64_t begin, int64_t end) {
    for (int64_t job = begin; job < end; ++job) {
      groups.With(job / groups.count(), job % groups.count(),
                  [&](const NormGroup<T>& group, int64_t element, int64_t channel) {
                    normalize(group, call.in<T>(2) + channel, call.out<T>() + element);
                  });
    }
  });
  return absl::OkStatus();
}

template <class T>
absl::Status NormalizeGrad(const CpuKernelCall& call) {
  const Groups<T> groups(call);
  const int64_t channels = call.output(1).size();
  // The rows are split by the shape alone, so that the sums do not depend on the threads.
  const int64_t rows = call.output().size() > 0 ? groups.rows() : 0;
  const int parts = static_cast<int>(std::clamp<int64_t>(rows / 16, 1, 16));
  const Scratch<double> sums(call.device(), parts, 2 * channels);
  const Scratch<T> recent(call.device(), parts, 2 * channels);
  for (const absl::Status& status : {sums.status(), recent.status()}) SPOOL_RETURN_IF_ERROR(status);
  for (int part = 0; part < parts; ++part) {
    std::fill_n(sums[part], 2 * channels, 0.0);
    std::fill_n(recent[part], 2 * channels, T{0});
  }

  const auto differentiate = call.device().simd().of<T>().normalize_grad;
  call.device().ParallelFor(parts * groups.count(), rows / parts * groups.cost(), [&](int64_t begin, int64_t end) {
    for (int64_t job = begin; job < end; ++job) {
      const int64_t part = job / groups.count();
      const int64_t end_row = rows * (part + 1) / parts;
      for (int64_t row = rows * part / parts; row < end_row; ++row) {
        groups.With(row, job % groups.count(), [&](const NormGroup<T>& group, int64_t element, int64_t channel) {
          differentiate(group, call.in<T>(2) + element, call.out<T>() + element, recent[part] + channel,
                        recent[part] + channels + channel);
          // Only a few rows are added at the precision of T.
          if (row % 32 != 0 && row + 1 < end_row) return;
          for (const int64_t first : {channel, channels + channel}) {
            for (int64_t i = first; i < first + channels / groups.count(); ++i)
              sums[part][i] += std::exchange(recent[part][i], T{0});
          }
        });
      }
    }
  });
  for (int part = 1; part < parts; ++part)
    std::transform(sums[0], sums[0] + 2 * channels, sums[part], sums[0], std::plus());
  std::copy_n(sums[0], channels, call.out<T>(1));
  std::copy_n(sums[0] + channels, channels, call.out<T>(2));
  return absl::OkStatus();
}

// Channels that come last stay there, if there are enough to fill vectors. Statistics across a batch otherwise want
// long runs of each channel.
Axes OrderOfNorm(CpuKernelCall::Arrays inputs, Attrs attrs, const Shape& shape) {
  const int64_t axis = attrs[attr::kAxis];
  const Axes others = Axes::Iota(shape.size()).Without(axis);
  if (SuitsColumns(*inputs[0], attrs)) return others.Then(axis);
  const bool has_short_runs = attrs[attr::kAcrossBatch] && shape.From(axis + 1).Product() < kFewestColumns;
  return has_short_runs ? Axes(axis).Then(others) : Axes::Iota(shape.size());
}

}  // namespace

constinit const KernelLayout kNormalizeLayout{.order = OrderOfNorm, .inputs = 1, .reorders = true};
constinit const KernelLayout kNormalizeGradLayout{.order = OrderOfNorm, .inputs = 1 | 4, .reorders = true};

absl::Status NormalizeKernel(const CpuKernelCall& call) {
  if (SuitsColumns(call.input(0), call.attrs())) return NormalizeColumns(call);
  return WithFloatType(call.output().dtype(), [&]<class T>(T) {
    return call.def().id == ops::kNormalizeId ? Normalize<T>(call) : NormalizeGrad<T>(call);
  });
}

}  // namespace spool::internal
