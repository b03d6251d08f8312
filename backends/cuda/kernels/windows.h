// The kernels over sliding windows: pooling, and the patches that turn a convolution into a matrix product.
#pragma once

#include <spool/backends/cuda/kernels/kernel.h>
#include <spool/ops/network/window_axis.h>

namespace spool::internal::cuda {

struct Geometry {
  WindowAxes axes;
  // The elements in a plane of the image, the windows on it, and the taps in a window.
  int64_t pixels;
  int64_t windows;
  int64_t taps;
};

enum class PoolOp : uint8_t { kMax, kMaxGrad, kAverage, kAverageGrad };

struct PoolParams {
  PoolOp op;
  Geometry geometry;
  bool count_padding;
  // The maximum of a window that has only padding.
  View lowest;
  // The elements of the output.
  int64_t count;
  // How many planes neighbouring threads go through before the next pixel: the channels, if those lie last.
  int64_t interleaved;
  View input;
  View output;
  View places;
};

Kernel<PoolParams> PoolKernel(DType dtype);

// The images are [examples, channels, pixels], and their patches are [channels, taps, examples, windows].
struct PatchParams {
  // Whether each pixel gets the sum of the patches' entries that it stands in. If not, the patches are written.
  bool transposed;
  Geometry geometry;
  int64_t examples;
  int64_t channels;
  View images;
  View patches;
};

Kernel<PatchParams> PatchKernel(DType dtype);

}  // namespace spool::internal::cuda
