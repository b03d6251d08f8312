// The norms, with what a compiled function fuses into them.
#pragma once

#include <spool/backends/cuda/job.h>
#include <spool/backends/cuda/kernels/normalize.h>

namespace spool::internal::cuda {

// A norm across the batch takes two passes over x each way, of which the first may be shared. Any other takes a block
// for each group, and its results must be dense. All the large arrays have the shape of x, or for those, any of its
// size.
class Norm {
 public:
  // The attributes are those of a Normalize.
  Norm(Job& job, Attrs attrs, const Array& x);

  // Of the table that Measure writes.
  static TensorSpec StatisticsSpec(DType dtype, int64_t groups);
  // Only across the batch.
  void Measure(const Array& statistics) const;

  // output = relu(the norm + addend). Without statistics, it finds them.
  struct Forward {
    Array weight, bias, output;
    Array statistics = {};
    Array addend = {};
    bool relu = false;
  };
  void Apply(const Forward& forward) const;

  struct Backward {
    Array weight, cotangent, of_input, of_weight, of_bias;
    Array statistics = {};
    // Across the batch: the cotangent is the sum of the two, and 0 where the mask is. That is written to `masked`.
    Array second_cotangent = {};
    Array mask = {};
    Array masked = {};
    // Otherwise: what is added to of_input, and a second place for that.
    Array addend = {};
    Array copy = {};
  };
  void Differentiate(const Backward& backward) const;

 private:
  Array Grouped(const Array& array) const;
  Array Spread(Array values, const Axes& axes) const;
  View InOrder(const Array& array) const;
  NormalizeParams Params(const Array& weight, const Array& addend, const Array& output, const Array& statistics) const;
  Array Measured(const Array& statistics) const;

  Job& job_;
  bool across_;
  bool centre_;
  Array floor_;
  // As it is, across the batch, and otherwise [outer, group, channel, inner].
  Array x_;
  Axes channel_axes_;
  Axes group_axes_;
  int64_t groups_;
};

// What a TrackMoments does once it has the statistics of `size` elements a channel.
void TrackMoments(Job& job, Attrs attrs, const Array& statistics, int64_t size, absl::Span<const Array> before,
                  absl::Span<const Array> after);

}  // namespace spool::internal::cuda
