// The matrix product of integers, which cuBLAS does not have.
#pragma once

#include <spool/backends/cuda/kernels/kernel.h>

namespace spool::internal::cuda {

// [batch, m, k] by [batch, k, n].
struct WholeProductParams {
  int64_t batch;
  int64_t m;
  int64_t n;
  int64_t k;
  View a;
  View b;
  View output;
};

Kernel<WholeProductParams> WholeProductKernel();

}  // namespace spool::internal::cuda
