// Normalize and its gradient: shares the groups among threads.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>

#include <algorithm>

namespace spool::internal {
namespace {

// The input as [rows, groups], each of which has statistics of its own.
template <class T>
class Groups {
 public:
  explicit Groups(const CpuKernelCall& call)
      : shape_(call.input(0).shape(), call.attr(attr::kAxis)),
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
  SPOOL_RETURN_IF_ERROR(sums.status());
  for (int part = 0; part < parts; ++part) std::fill_n(sums[part], 2 * channels, 0.0);

  const auto differentiate = call.device().simd().of<T>().normalize_grad;
  call.device().ParallelFor(parts * groups.count(), rows / parts * groups.cost(), [&](int64_t begin, int64_t end) {
    for (int64_t job = begin; job < end; ++job) {
      const int64_t part = job / groups.count();
      for (int64_t row = rows * part / parts; row < rows * (part + 1) / parts; ++row) {
        groups.With(row, job % groups.count(), [&](const NormGroup<T>& group, int64_t element, int64_t channel) {
          differentiate(group, call.in<T>(2) + element, call.out<T>() + element, sums[part] + channel,
                        sums[part] + channels + channel);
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

}  // namespace

absl::Status NormalizeKernel(const CpuKernelCall& call) {
  return WithFloatType(call.output().dtype(), [&]<class T>(T) {
    return call.def().id == ops::kNormalizeId ? Normalize<T>(call) : NormalizeGrad<T>(call);
  });
}

}  // namespace spool::internal
