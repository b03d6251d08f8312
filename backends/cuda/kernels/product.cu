#include <spool/backends/cuda/kernels/device.cuh>
#include <spool/backends/cuda/kernels/product.h>

namespace spool::internal::cuda {
namespace {

SPOOL_KERNEL WholeProduct(const WholeProductParams __grid_constant__ p) {
  SPOOL_FOR_EACH_THREAD(position, p.batch * p.m * p.n) {
    const int64_t row = position / p.n;
    const int64_t column = row / p.m * p.k * p.n + position % p.n;
    Integer sum(0);
    for (int64_t i = 0; i < p.k; ++i)
      sum = sum + Load<Integer>(p.a, row * p.k + i) * Load<Integer>(p.b, column + i * p.n);
    Store(p.output, position, sum);
  }
}

}  // namespace

Kernel<WholeProductParams> WholeProductKernel() { return Entry(WholeProduct); }

}  // namespace spool::internal::cuda
