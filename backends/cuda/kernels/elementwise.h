// The kernels that work on each element alone.
#pragma once

#include <spool/backends/cuda/kernels/kernel.h>

namespace spool::internal::cuda {

struct MapParams {
  // Two ops beside those of SPOOL_ELEMENTWISE_OPS, which are numbered from 0. The first gives its input, converted.
  static constexpr int kCopy = -1;
  static constexpr int kIota = -2;

  int op;
  int64_t count;
  View output;
  int num_inputs;
  View inputs[3];
  // If so, the op is unary, and the result is the ChainProduct of its own and the second input.
  bool chained;
};

// A thread works on a pack. `dtype` is that of the last input, and a `small` map has views that 32-bit indices reach.
Kernel<MapParams> MapKernel(DType dtype, bool small);

// Element i comes from half i % 2 of the Philox block whose counter is (i / 2, the draw), as on the CPU.
struct DrawParams {
  int64_t count;
  View key;
  View output;
  // For uniform floats, how many bits each has. For integers, 0.
  int bits;
  int64_t low;
  View high;
};

Kernel<DrawParams> DrawKernel();
Kernel<DrawParams> DrawNormalKernel(DType dtype);

}  // namespace spool::internal::cuda
