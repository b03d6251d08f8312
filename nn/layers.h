// Layers, with PyTorch's parameter names, layouts and initialisation.
//
// A layer that was given bad sizes holds the error, and every call returns it.
#pragma once

#include <spool/abstract/variable.h>
#include <spool/nn/module.h>
#include <spool/ops/conv.h>
#include <spool/ops/pooling.h>
#include <spool/ops/random.h>

#include <cstdint>

namespace spool::nn {

struct LinearOptions {
  bool bias = true;
  DType dtype = DType::kF32;
};

// Maps [..., in] to [..., out].
struct Linear {
  Linear(int64_t in, int64_t out, Generator& generator, const LinearOptions& options = {});

  Tensor operator()(const Tensor& x) const;
  void Visit(Visitor& visit);

  Variable weight;  // [out, in]
  Variable bias;    // [out], or undefined
};

// A list has an entry for the height and one for the width, or one for both.
struct Conv2dOptions {
  Dims stride = 1;
  Dims padding = 0;
  Dims dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  DType dtype = DType::kF32;
};

// Maps [batch, in, height, width] to [batch, out, height', width'].
struct Conv2d {
  Conv2d(int64_t in, int64_t out, const Dims& kernel_size, Generator& generator, const Conv2dOptions& options = {});

  Tensor operator()(const Tensor& x) const;
  void Visit(Visitor& visit);

  Variable weight;  // [out, in / groups, kernel height, kernel width]
  Variable bias;    // [out], or undefined
  ConvOptions geometry;
};

// These two pool over all the spatial axes of their input:  nn::MaxPool({.kernel_size = 2})
struct MaxPool {
  explicit MaxPool(const MaxPoolOptions& pool_options) : options(pool_options) {}
  Tensor operator()(const Tensor& x) const { return spool::MaxPool(x, options); }

  MaxPoolOptions options;
};

struct AvgPool {
  explicit AvgPool(const AvgPoolOptions& pool_options) : options(pool_options) {}
  Tensor operator()(const Tensor& x) const { return spool::AvgPool(x, options); }

  AvgPoolOptions options;
};

// Applies Dropout in training mode, and does nothing in evaluation mode.
struct Dropout {
  Dropout(double drop_rate, Generator& stream) : rate(drop_rate), generator(stream) {}

  Tensor operator()(const Tensor& x) const;
  void Visit(Visitor& visit) { visit.TrainingMode(training); }

  double rate;
  Generator generator;
  Flag training{true};
};

// Maps [batch, ...] to [batch, the rest].
struct Flatten {
  Tensor operator()(const Tensor& x) const;
};

}  // namespace spool::nn
