// The sizes of a convolution, or of one of its gradients, and the kernels for each kind.
#pragma once

#include <spool/backends/cpu/kernel.h>
#include <spool/backends/cpu/kernels/stencil.h>

namespace spool::internal {

// The forward pass and the input's gradient are one computation, with the two ends exchanged: each result channel of a
// group sums its stencil over each source channel. The weight's gradient has the forward pass's stencil.
struct Convolution {
  Stencil stencil;
  int64_t images;
  int64_t groups;
  // In a group.
  int64_t sources;
  int64_t results;
  // The weight of source s, result r and tap t of a group is at s * source_step + r * result_step + t.
  int64_t taps;
  int64_t source_step;
  int64_t result_step;
  // Whether each pixel of the result comes from the same one of the source alone.
  bool pointwise = false;
  // Whether the filters are 3x3, with a stride and a dilation of 1.
  bool three_by_three = false;
  bool transposed = false;
  // Pixel i of such a convolution's results reads three of its sources, from i - padding.
  struct Axis {
    int64_t sources;
    int64_t results;
    int64_t padding;
  };
  std::array<Axis, kMaxSpatialAxes> along = {};
};

// For a convolution whose groups have one channel at each end. Both take the inputs that the ops do.
template <class T>
absl::Status ConvolveDepthwise(const CpuKernelCall& call, const Convolution& conv);
template <class T>
absl::Status DepthwiseWeightGrad(const CpuKernelCall& call, const Convolution& conv);

// For an input of a few channels. It takes the inputs that ConvInputGrad does, with the sizes of the forward pass.
template <class T>
absl::Status ScatterInputGrad(const CpuKernelCall& call, const Convolution& forward);

bool SuitsWinograd(const Convolution& conv);
// These give false if a sum was not finite. Their output is then of no use, since an infinity may have become NaN.
template <class T>
absl::StatusOr<bool> ConvolveWinograd(const CpuKernelCall& call, const Convolution& conv);
template <class T>
absl::StatusOr<bool> WinogradWeightGrad(const CpuKernelCall& call, const Convolution& conv);

}  // namespace spool::internal
