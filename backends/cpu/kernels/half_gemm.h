// The matrix product where some of the matrices have f16 or bf16, and the rest f32. It sums in f32.
#pragma once

#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/strided_copy.h>

namespace spool::internal {

// As Gemm. The rows of c are dense.
struct HalfGemm {
  int64_t m;
  int64_t n;
  int64_t k;
  AnyMatrix a;
  AnyMatrix b;
  AnyMatrix c;
  const float* bias = nullptr;
  ElementwiseLoop activation = nullptr;
};

// If it `spreads`, on as many threads as it is worth, with the same bits.
absl::Status Multiply(const CpuDevice& device, const HalfGemm& product, bool spreads = true);

}  // namespace spool::internal
