// The normalisation layers. Their weights start as ones, and their biases as zeros.
#pragma once

#include <spool/abstract/variable.h>
#include <spool/nn/module.h>

#include <optional>

namespace spool::nn {

struct NormLayerOptions {
  double eps = 1e-5;
  // Whether there is a weight, and then whether there is a bias too.
  bool affine = true;
  bool bias = true;
  DType dtype = DType::kF32;
};

// Normalises over the last axes, which must have `shape`.
struct LayerNorm {
  explicit LayerNorm(const Shape& normalized_shape, const NormLayerOptions& options = {});

  Tensor operator()(const Tensor& x) const;
  void Visit(Visitor& visit);

  Variable weight;
  Variable bias;
  Shape shape;
  double eps;
};

struct RmsNormOptions {
  // If absent, that of the dtype which the input is computed in: 2^-23 or 2^-52.
  std::optional<double> eps = {};
  bool affine = true;
  DType dtype = DType::kF32;
};

struct RmsNorm {
  explicit RmsNorm(const Shape& normalized_shape, const RmsNormOptions& options = {});

  Tensor operator()(const Tensor& x) const;
  void Visit(Visitor& visit) { visit("weight", weight); }

  Variable weight;
  Shape shape;
  std::optional<double> eps;
};

// For [batch, channels, ...].
struct GroupNorm {
  GroupNorm(int64_t group_count, int64_t channels, const NormLayerOptions& options = {});

  Tensor operator()(const Tensor& x) const;
  void Visit(Visitor& visit);

  Variable weight;
  Variable bias;
  int64_t groups;
  double eps;
};

struct BatchNormOptions {
  double eps = 1e-5;
  // The share of the running statistics that each batch replaces. If absent, all batches count the same.
  std::optional<double> momentum = 0.1;
  bool affine = true;
  DType dtype = DType::kF32;
};

// For [batch, channels, ...]. In training mode it uses the batch's statistics, and each call updates the running ones.
// In evaluation mode it uses those. They are f32 in an f16 or bf16 layer, and pass over a batch that is not finite.
struct BatchNorm {
  explicit BatchNorm(int64_t channels, const BatchNormOptions& options = {});

  Tensor operator()(const Tensor& x) const;
  void Visit(Visitor& visit);

  Variable weight;
  Variable bias;
  Variable running_mean;
  Variable running_var;
  Variable num_batches_tracked;
  double eps;
  std::optional<double> momentum;
  Flag training{true};
};

}  // namespace spool::nn
