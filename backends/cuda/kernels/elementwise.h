// The kernels that work on each element alone.
#pragma once

#include <spool/backends/cuda/kernels/kernel.h>

namespace spool::internal::cuda {

struct MapParams {
  // Two ops beside those of SPOOL_ELEMENTWISE_OPS, which are numbered from 0. The first gives its input, converted.
  static constexpr int kCopy = -1;
  static constexpr int kIota = -2;
  // A thread works on this many neighbours.
  static constexpr int kWidth = 4;

  int op;
  int64_t count;
  View output;
  int num_inputs;
  View inputs[3];
};

// `dtype` is that of the last input.
Kernel<MapParams> MapKernel(DType dtype);

// Copies several blocks of bytes. Block y of the grid works on entry y.
struct MoveParams {
  static constexpr int kMaxEntries = 64;

  struct Entry {
    const void* from;
    void* to;
    int64_t bytes;
  } entries[kMaxEntries];
};

Kernel<MoveParams> MoveKernel();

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

}  // namespace spool::internal::cuda
