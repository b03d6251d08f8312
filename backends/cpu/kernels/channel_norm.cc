#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/kernels/channel_norm.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>

#include <algorithm>
#include <cmath>

namespace spool::internal {
namespace {

// The first input of a call as [sets, rows, channels]. The rows of a set share the statistics of each group of
// channels. They are cut into parts by the shape alone, so that the sums do not depend on the threads.
class ChannelNorm {
 public:
  using Part = ChannelColumns::Part;

  explicit ChannelNorm(const CpuKernelCall& call)
      : call_(call),
        kernels_(call.device().simd().columns),
        axis_(call.attr(attr::kAxis)),
        channels_(call.input(0).shape()[axis_]),
        group_(channels_ / call.attr(attr::kGroups)),
        sets_(call.attr(attr::kAcrossBatch) ? 1 : call.input(0).shape().First(axis_).Product()),
        rows_(call.input(0).size() / channels_ / sets_),
        parts_(std::clamp<int64_t>(std::min(rows_ / 64, 16 / sets_), 1, 16)),
        sums_(call.device(), 1, sets_ * parts_ * 2 * channels_),
        tables_(call.device(), 1, sets_ * Part::kNumParts * channels_),
        recent_(call.device(), 1, sets_ * parts_ * 2 * channels_) {}

  absl::Status status() const {
    return !sums_.status().ok() ? sums_.status() : !tables_.status().ok() ? tables_.status() : recent_.status();
  }
  int64_t num_moments() const { return sets_ * 2 * channels_; }

  // For each set, the mean of each channel's group, and then its variance.
  void Measure(double* moments) const {
    const bool centre = call_.attr(attr::kCentre);
    SumParts([&](int64_t set, const ChannelColumns& columns, int64_t, int64_t job) {
      kernels_.measure(columns, Origins(set), SumsOf(job));
    });
    const auto count = static_cast<double>(rows_);
    for (int64_t set = 0; set < sets_; ++set) {
      const double* const sums = SumsOf(set * parts_);
      double* const means = moments + set * 2 * channels_;
      double* const variances = means + channels_;
      for (int64_t i = 0; i < channels_; ++i) {
        const double drift = sums[i] / count;
        means[i] = Origins(set)[i] + drift;
        variances[i] = std::max(sums[channels_ + i] / count - drift * drift, 0.0);
      }
      for (int64_t first = 0; first < channels_ && (group_ > 1 || !centre); first += group_) {
        const double mean = centre ? GroupMean(first, [&](int64_t i) { return means[i]; }) : 0;
        const double variance =
            GroupMean(first, [&](int64_t i) { return variances[i] + (means[i] - mean) * (means[i] - mean); });
        std::fill_n(means + first, group_, mean);
        std::fill_n(variances + first, group_, variance);
      }
    }
  }

  void Apply(const double* moments, const float* residual, bool relu) const {
    FillTables(moments, [&](int64_t, int64_t i, const Standardiser& s) {
      const double weight = call_.in<float>(1)[i];
      return std::array{s.factor * weight, s.offset * weight + call_.in<float>(2)[i], 1.0};
    });
    ApplyTables(residual, relu);
  }

  void Differentiate(const double* moments, const MaskedCotangent& cotangent) const {
    FillTables(moments, [](int64_t, int64_t, const Standardiser& s) { return std::array{s.factor, s.offset, 0.0}; });
    SumParts([&](int64_t, const ChannelColumns& columns, int64_t start, int64_t job) {
      Correlate(columns, cotangent, start, job);
    });
    for (int64_t i = 0; i < 2 * channels_; ++i) {
      double total = 0;
      for (int64_t set = 0; set < sets_; ++set) total += SumsOf(set * parts_)[i];
      (i < channels_ ? call_.out<float>(2)[i] : call_.out<float>(1)[i - channels_]) = static_cast<float>(total);
    }

    const float* const weights = call_.in<float>(1);
    double mean = 0;
    double along = 0;
    FillTables(moments, [&](int64_t set, int64_t channel, const Standardiser& s) {
      if (channel % group_ == 0) {
        const double* const sums = SumsOf(set * parts_);
        const auto count = static_cast<double>(rows_);
        mean =
            call_.attr(attr::kCentre) ? GroupMean(channel, [&](int64_t i) { return weights[i] * sums[i]; }) / count : 0;
        along = GroupMean(channel, [&](int64_t i) { return weights[i] * sums[channels_ + i]; }) / count;
      }
      const double slope = s.factor * s.scale;
      return std::array{-along * s.factor * slope, -(mean + along * s.offset) * slope, weights[channel] * slope};
    });
    ApplyTables(cotangent.stored != nullptr ? cotangent.stored : cotangent.g, /*relu=*/false);
  }

 private:
  // With the digits that f64 has to spare, the first row is near enough to the means.
  const float* Origins(int64_t set) const { return call_.in<float>(0) + set * rows_ * channels_; }
  double* SumsOf(int64_t job) const { return sums_[0] + job * 2 * channels_; }
  float* TableOf(int64_t set) const { return tables_[0] + set * Part::kNumParts * channels_; }

  double GroupMean(int64_t first, absl::FunctionRef<double(int64_t)> term) const {
    double total = 0;
    for (int64_t i = first; i < first + group_; ++i) total += term(i);
    return total / static_cast<double>(group_);
  }

  // Calls visit(set, the rows of a part, the position of their first element, a number for the part).
  using PartVisitor = absl::FunctionRef<void(int64_t, const ChannelColumns&, int64_t, int64_t)>;
  void ForEachPart(PartVisitor visit) const {
    call_.device().ParallelFor(sets_ * parts_, 2 * rows_ / parts_ * channels_, [&](int64_t begin, int64_t end) {
      for (int64_t job = begin; job < end; ++job) {
        const int64_t set = job / parts_;
        const int64_t first = rows_ * (job % parts_) / parts_;
        const int64_t start = (set * rows_ + first) * channels_;
        visit(set, {call_.in<float>(0) + start, rows_ * (job % parts_ + 1) / parts_ - first, channels_, TableOf(set)},
              start, job);
      }
    });
  }

  // `add` adds to the sums of its part. Those of each set's first part are then the set's.
  void SumParts(PartVisitor add) const {
    std::fill_n(sums_[0], sets_ * parts_ * 2 * channels_, 0.0);
    ForEachPart(add);
    for (int64_t job = 0; job < sets_ * parts_; ++job) {
      double* const total = SumsOf(job - job % parts_);
      if (job % parts_ > 0) std::transform(total, total + 2 * channels_, SumsOf(job), total, std::plus());
    }
  }

  // Only a few rows are added in f32.
  void Correlate(const ChannelColumns& all, const MaskedCotangent& whole, int64_t start, int64_t job) const {
    constexpr int64_t kBand = 32;
    float* const recent = recent_[0] + job * 2 * channels_;
    for (int64_t row = 0; row < all.rows; row += kBand) {
      const auto from_here = [at = start + row * channels_](auto* array) {
        return array != nullptr ? array + at : nullptr;
      };
      std::fill_n(recent, 2 * channels_, 0.0F);
      kernels_.correlate({all.x + row * channels_, std::min(kBand, all.rows - row), channels_, all.table},
                         {from_here(whole.g), from_here(whole.second), from_here(whole.mask), from_here(whole.stored)},
                         recent);
      std::transform(recent, recent + 2 * channels_, SumsOf(job), SumsOf(job), std::plus<double>());
    }
  }

  // rest(set, channel, its standardiser) gives the last three parts of a table. It is called in order.
  void FillTables(const double* moments,
                  absl::FunctionRef<std::array<double, 3>(int64_t, int64_t, const Standardiser&)> rest) const {
    const double eps = call_.attr(attr::kEps);
    for (int64_t set = 0; set < sets_; ++set, moments += 2 * channels_) {
      for (int64_t i = 0; i < channels_; ++i) {
        const Standardiser s = Standardiser::ForF32(moments[i], moments[channels_ + i] + eps);
        const auto [factor, offset, addend_factor] = rest(set, i, s);
        const double entries[] = {s.scale, s.shift, factor, offset, addend_factor};
        for (int part = 0; part < Part::kNumParts; ++part)
          TableOf(set)[part * channels_ + i] = static_cast<float>(entries[part]);
      }
    }
  }

  void ApplyTables(const float* addend, bool relu) const {
    ForEachPart([&](int64_t, const ChannelColumns& columns, int64_t start, int64_t) {
      kernels_.apply(columns, addend != nullptr ? addend + start : nullptr, relu, call_.out<float>() + start);
    });
  }

  const CpuKernelCall& call_;
  const ColumnKernels& kernels_;
  int64_t axis_;
  int64_t channels_;
  // The channels in a group.
  int64_t group_;
  int64_t sets_;
  int64_t rows_;
  int64_t parts_;
  Scratch<double> sums_;
  Scratch<float> tables_;
  Scratch<float> recent_;
};

absl::Status BatchMomentsKernel(const CpuKernelCall& call) {
  const ChannelNorm norm(call);
  if (norm.status().ok()) norm.Measure(call.out<double>());
  return norm.status();
}

absl::Status NormalizeBatchKernel(const CpuKernelCall& call) {
  const ChannelNorm norm(call);
  if (norm.status().ok())
    norm.Apply(call.in<double>(3), OptionalInput<float>(call, 4), !call.attr(attr::kActivation).empty());
  return norm.status();
}

absl::Status NormalizeBatchGradKernel(const CpuKernelCall& call) {
  const ChannelNorm norm(call);
  float* const stored = call.num_inputs() > 4 ? call.out<float>(call.num_outputs() > 3 ? 3 : 0) : nullptr;
  if (norm.status().ok())
    norm.Differentiate(call.in<double>(3),
                       {call.in<float>(2), OptionalInput<float>(call, 5), OptionalInput<float>(call, 4), stored});
  return norm.status();
}

absl::Status TrackBatchMomentsKernel(const CpuKernelCall& call) {
  const int64_t channels = call.output().size();
  const double* const moments = call.in<double>(0);
  const auto length = static_cast<double>(call.attr(attr::kLength));
  const auto latest = [&](int which, int64_t i) {
    return static_cast<float>(which == 0 ? moments[i] : moments[channels + i] * length / (length - 1));
  };
  bool usable = true;
  for (int64_t i = 0; i < channels; ++i) usable &= std::isfinite(latest(1, i));
  const int64_t batches = *call.out<int64_t>(2) = *call.in<int64_t>(3) + (usable ? 1 : 0);
  const float share =
      call.attr(attr::kEqualShares) ? 1 / static_cast<float>(batches) : static_cast<float>(call.attr(attr::kMomentum));
  for (int which = 0; which < 2; ++which) {
    const float* const running = call.in<float>(1 + which);
    for (int64_t i = 0; i < channels; ++i)
      call.out<float>(which)[i] = usable ? (1 - share) * running[i] + share * latest(which, i) : running[i];
  }
  return absl::OkStatus();
}

Axes OrderOfChannelsLast(CpuKernelCall::Arrays inputs, Attrs, const Shape&) {
  return ChannelsLast(inputs[0]->shape().size());
}

constexpr KernelLayout kMomentsLayout{.order = OrderOfChannelsLast, .inputs = 1, .results = 0, .reorders = true};
constexpr KernelLayout kBatchLayout{.order = OrderOfChannelsLast, .inputs = 1 | 16, .reorders = true};
constexpr KernelLayout kBatchGradLayout{
    .order = OrderOfChannelsLast, .inputs = 1 | 4 | 16 | 32, .results = 1 | 8, .reorders = true};
constexpr CpuKernel kMomentsKernel{.run = BatchMomentsKernel, .layout = &kMomentsLayout};
constexpr CpuKernel kBatchKernel{.run = NormalizeBatchKernel, .layout = &kBatchLayout};
constexpr CpuKernel kBatchGradKernel{.run = NormalizeBatchGradKernel, .layout = &kBatchGradLayout};
constexpr CpuKernel kTrackKernel{.run = TrackBatchMomentsKernel};

}  // namespace

constinit const OpDef kBatchMoments{.name = "BatchNorm", .cpu_kernel = &kMomentsKernel};
constinit const OpDef kNormalizeBatch{.name = "BatchNorm", .cpu_kernel = &kBatchKernel};
constinit const OpDef kNormalizeBatchGrad{.name = "BatchNorm", .cpu_kernel = &kBatchGradKernel};
constinit const OpDef kTrackBatchMoments{.name = "BatchNorm", .cpu_kernel = &kTrackKernel};

bool SuitsColumns(const StridedHandle& x, Attrs attrs) {
  const int64_t axis = attrs[attr::kAxis];
  const Shape& shape = x.shape();
  if (Widened(x.dtype()) != DType::kF32 || shape[axis] < kFewestColumns || x.size() == 0) return false;
  if (!attrs[attr::kAcrossBatch] && shape.From(axis + 1).Product() == 1) return false;
  return LiesIn(x, Axes::Iota(shape.size()).Without(axis).Then(axis));
}

absl::Status NormalizeColumns(const CpuKernelCall& call) {
  const ChannelNorm norm(call);
  const Scratch<double> moments(call.device(), 1, norm.num_moments());
  for (const absl::Status& status : {norm.status(), moments.status()}) SPOOL_RETURN_IF_ERROR(status);
  norm.Measure(moments[0]);
  if (call.def().id == ops::kNormalizeId) {
    norm.Apply(moments[0], nullptr, /*relu=*/false);
  } else {
    norm.Differentiate(moments[0], {call.in<float>(2)});
  }
  return absl::OkStatus();
}

}  // namespace spool::internal
