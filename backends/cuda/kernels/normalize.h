// The norms and their gradients. They compute in f32, or in f64 for f64.
#pragma once

#include <spool/backends/cuda/kernels/fold.h>
#include <spool/backends/cuda/kernels/kernel.h>

namespace spool::internal::cuda {

// A few numbers for each group, as [rows, pitch]. The view finds those of the first row for each element.
struct GroupTable {
  // An element is normalised as (x * scale - mean - drift) * factor. The variance is that of x itself.
  enum Statistic : unsigned char { kScale, kMean, kDrift, kFactor, kVariance, kStatistics };
  // The means of g, and of g times the normalised element.
  enum Slope : unsigned char { kLevel, kAlong, kSlopes };

  View view;
  int64_t pitch;
};

// All the views have their elements in one order.
struct NormalizeParams {
  int64_t groups;
  int64_t size;
  bool centre;
  // The root of eps, as a scalar.
  View floor;
  View input;
  View weight;
  // For the gradient, the cotangent.
  View bias;
  // If it has data, it is added to the result.
  View addend;
  bool relu;
  View output;
  // If it has data, the result goes here too.
  View copy;
  GroupTable statistics;
  GroupTable slopes;
};

// A block works on a group, whose elements follow each other, and writes its statistics.
Kernel<NormalizeParams> NormalizeGroupsKernel(DType dtype, bool gradient);
// A thread works on a pack, from the tables. The weight is the same throughout a group.
Kernel<NormalizeParams> NormalizeElementsKernel(DType dtype, bool gradient);

// Finds the statistics of groups that are the lines of a fold.
struct MomentsParams {
  Teams teams;
  bool centre;
  View floor;
  View input;
  // For each element, the first of its group.
  View origins;
  // The input again, with the elements of each group following each other.
  View by_group;
  GroupTable statistics;
};

// Finds the gradients of a weight and a bias, whose channels are the lines of a fold.
struct AffineGradParams {
  Teams teams;
  View input;
  View cotangent;
  // If it has data, it is added to the cotangent. If `mask` has, the sum is then 0 where that is, and goes to `masked`.
  View addend;
  View mask;
  View masked;
  GroupTable statistics;
  View of_weight;
  View of_bias;
  // Written if it has data.
  GroupTable slopes;
};

TwoPasses<MomentsParams> MomentsKernels(DType dtype);
TwoPasses<AffineGradParams> AffineGradKernels(DType dtype);

// One block does what follows the statistics in a TrackMoments.
struct TrackParams {
  int64_t channels;
  int64_t size;
  bool equal_shares;
  View momentum;
  GroupTable statistics;
  // The mean, the variance and the count.
  View before[3];
  View after[3];
};

Kernel<TrackParams> TrackKernel(DType dtype);

}  // namespace spool::internal::cuda
