// The convolution layers. They map [batch, in, spatial...] to [batch, out, spatial...].
//
// A list, the kernel size too, has an entry for each spatial axis, or one for all of them.
#pragma once

#include <spool/abstract/variable.h>
#include <spool/nn/module.h>
#include <spool/ops/conv.h>
#include <spool/ops/random.h>

namespace spool::internal {

template <class Layer, class Options, int kSpatialAxes>
struct WithSpatialAxes : Layer {
  WithSpatialAxes(int64_t in, int64_t out, const Dims& kernel_size, Generator& generator, const Options& options = {})
      : Layer(kSpatialAxes, in, out, kernel_size, generator, options) {}
};

}  // namespace spool::internal

namespace spool::nn {

struct ConvOptions {
  // These options are those of spool::ConvOptions.
  Dims stride = 1;
  Dims padding = 0;
  Dims dilation = 1;
  int64_t groups = 1;
  // In place of `padding`, as many zeros as keep the spatial sizes.
  bool same_padding = false;
  // Whether there is a bias.
  bool bias = true;
  // The dtype of the parameters.
  DType dtype = DType::kF32;
};

// A convolution with a weight and a bias. Make one as Conv1d, Conv2d or Conv3d.
struct Conv {
  // `in` and `out` count channels.
  Conv(int spatial_axes, int64_t in, int64_t out, const Dims& kernel_size, Generator& generator,
       const ConvOptions& options);

  // Maps [batch, in, spatial...] to [batch, out, spatial...].
  Tensor operator()(const Tensor& x) const;
  void Visit(Visitor& visit);

  Variable weight;  // [out, in / groups, kernel...]
  Variable bias;    // [out], or undefined
  // Its stride, padding, dilation and groups.
  spool::ConvOptions geometry;
};

struct ConvTransposeOptions {
  // These options are those of spool::ConvTransposeOptions.
  Dims stride = 1;
  Dims padding = 0;
  Dims dilation = 1;
  int64_t groups = 1;
  Dims output_padding = 0;
  // Whether there is a bias.
  bool bias = true;
  // The dtype of the parameters.
  DType dtype = DType::kF32;
};

// A transposed convolution. Make one as ConvTranspose1d, ConvTranspose2d or ConvTranspose3d.
struct ConvTranspose {
  // `in` and `out` count channels.
  ConvTranspose(int spatial_axes, int64_t in, int64_t out, const Dims& kernel_size, Generator& generator,
                const ConvTransposeOptions& options);

  // Maps [batch, in, spatial...] to [batch, out, spatial...].
  Tensor operator()(const Tensor& x) const;
  void Visit(Visitor& visit);

  Variable weight;  // [in, out / groups, kernel...]
  Variable bias;    // [out], or undefined
  // Its stride, padding, dilation and groups.
  spool::ConvTransposeOptions geometry;
};

//   nn::Conv2d(3, 32, /*kernel_size=*/3, rng, {.padding = 1})
using Conv1d = internal::WithSpatialAxes<Conv, ConvOptions, 1>;
using Conv2d = internal::WithSpatialAxes<Conv, ConvOptions, 2>;
using Conv3d = internal::WithSpatialAxes<Conv, ConvOptions, 3>;
using ConvTranspose1d = internal::WithSpatialAxes<ConvTranspose, ConvTransposeOptions, 1>;
using ConvTranspose2d = internal::WithSpatialAxes<ConvTranspose, ConvTransposeOptions, 2>;
using ConvTranspose3d = internal::WithSpatialAxes<ConvTranspose, ConvTransposeOptions, 3>;

}  // namespace spool::nn
