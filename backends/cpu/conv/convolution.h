// The sizes of a convolution, or of one of its gradients, and the methods for each kind. Images have their channels
// last.
#pragma once

#include <spool/backends/cpu/conv/stencil.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/kernels/elementwise.h>
#include <spool/backends/cpu/kernels/gemm.h>

namespace spool::internal {

// The forward pass and the input's gradient are one computation, with the two ends exchanged: each result channel of a
// group sums its stencil over each source channel. The weight's gradient has the forward pass's stencil.
struct Convolution {
  // Of all the groups.
  int64_t source_channels() const { return groups * sources; }
  int64_t result_channels() const { return groups * results; }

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
  bool unit_stride = false;
  bool transposed = false;
  // Pixel i of such a convolution's results reads three of its sources, from i - padding.
  struct Axis {
    int64_t sources;
    int64_t results;
    int64_t padding;
  };
  std::array<Axis, kMaxSpatialAxes> along = {};
};

// What a convolution takes beside its source. All but the weights may be null.
template <class T>
struct ConvOperands {
  explicit ConvOperands(const CpuKernelCall& call)
      : weights(call.in<T>(1)),
        bias(OptionalInput<T>(call, 2)),
        scale(OptionalInput<T>(call, 3)),
        residual(OptionalInput<T>(call, 4)),
        packed(OptionalInput<T>(call, 5)),
        activation(ActivationOf(call)) {}

  // Multiplies each of `count` columns of packed weights by the scale of its channel, from channel `first`.
  void Scale(T* rows, int64_t depth, int64_t stride, int64_t first, int64_t count) const {
    for (int64_t row = 0; row < depth && scale != nullptr; ++row) {
      for (int64_t i = 0; i < count; ++i) rows[row * stride + i] *= scale[first + i];
    }
  }

  // Adds the residual to a finished part of the result, which starts at element `first`, and applies the activation.
  void Finish(const FloatKernels<T>& simd, T* result, int64_t first, int64_t rows, int64_t columns,
              int64_t stride) const {
    for (int64_t row = 0; row < rows && residual != nullptr; ++row) {
      const void* const terms[] = {result + first + row * stride, residual + first + row * stride};
      simd.add(columns, result + first + row * stride, terms);
    }
    ActivateRows(activation, result + first, rows, columns, stride);
  }

  const T* weights;
  const T* bias;
  // For each channel of the result, a factor of its weights.
  const T* scale;
  // It lies as the result does.
  const T* residual;
  // The weights, scaled, in the form of the method that suits the convolution best.
  const T* packed;
  ElementwiseLoop activation;
};

// Only programs have these, with the attributes of FusedConv.
// (x, weight, bias, scale, residual, packed) -> y. All but the first two are optional.
extern const OpDef kFoldedConv;
// The first four of those -> packed. Only the weight and the scale are there, and x is to have its `shape`.
extern const OpDef kPackFilters;
// The elements of that, or 0 if the convolution does not pack its weights.
int64_t SizeOfPackedFilters(const Shape& x, const Shape& weight, Attrs attrs, int64_t panel_columns);

// Where each plane of a row-major result comes from one of the source.
bool SuitsPlanes(const CpuKernelCall& call, const Convolution& conv);
template <class T>
absl::Status ConvolvePlanes(const CpuKernelCall& call, const Convolution& conv);

// Where many groups are too narrow to fill a vector, as those of a depthwise convolution are.
bool SuitsLanes(const Convolution& conv);
// Both take the inputs that the ops do, row-major or with the channels last.
template <class T>
absl::Status ConvolveInLanes(const CpuKernelCall& call, const Convolution& conv);
template <class T>
absl::Status WeightGradInLanes(const CpuKernelCall& call, const Convolution& conv);

// As matrix products over the windows.
int64_t SizeOfWeightPanels(const Convolution& conv, int64_t panel_columns);
template <class T>
void PackWeightPanels(const CpuDevice& device, const Convolution& conv, const ConvOperands<T>& operands, T* panels);
template <class T>
absl::Status ConvolveDirectly(const CpuKernelCall& call, const Convolution& conv, const ConvOperands<T>& operands);
template <class T>
absl::Status DirectWeightGrad(const CpuKernelCall& call, const Convolution& conv);

// For an input of a few channels. It takes the inputs that ConvInputGrad does, with the sizes of the forward pass.
template <class T>
absl::Status ScatterInputGrad(const CpuKernelCall& call, const Convolution& forward);

bool SuitsWinograd(const Convolution& conv);
int64_t SizeOfFilterTerms(const Convolution& conv, int64_t panel_columns);
template <class T>
void PackFilterTerms(const CpuDevice& device, const Convolution& conv, const ConvOperands<T>& operands, T* terms);
// These give false if a sum was not finite. Their output is then of no use, since an infinity may have become NaN.
template <class T>
absl::StatusOr<bool> ConvolveWinograd(const CpuKernelCall& call, const Convolution& conv,
                                      const ConvOperands<T>& operands);
template <class T>
absl::StatusOr<bool> WinogradWeightGrad(const CpuKernelCall& call, const Convolution& conv);

}  // namespace spool::internal
