// The norms and their gradient. A block works on one group, in f64.
#pragma once

#include <spool/backends/cuda/kernels/kernel.h>

namespace spool::internal::cuda {

// Every view is [groups, size], and so the weight and the bias are broadcast.
struct NormalizeParams {
  bool gradient;
  int64_t groups;
  int64_t size;
  bool centre;
  double eps;
  View input;
  View weight;
  // For the gradient, the cotangent.
  View bias;
  View output;
  // Only for the gradient: the terms whose sums are the weight's.
  View weight_terms;
};

Kernel<NormalizeParams> NormalizeKernel();

}  // namespace spool::internal::cuda
