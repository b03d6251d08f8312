// The normalisation layers. Their weights start as ones, and their biases as zeros.
#pragma once

#include <spool/abstract/variable.h>
#include <spool/devices/communicator.h>
#include <spool/nn/module.h>

#include <optional>

namespace spool::nn {

struct NormLayerOptions {
  // Added to the variance.
  double eps = 1e-5;
  // Whether there is a weight, and then whether there is a bias too.
  bool affine = true;
  bool bias = true;
  // The dtype of the parameters.
  DType dtype = DType::kF32;
};

// Normalises over the last axes, which must have `shape`.
struct LayerNorm {
  // The parameters have `normalized_shape`.
  explicit LayerNorm(const Shape& normalized_shape, const NormLayerOptions& options = {});

  // Gives a tensor like `x`.
  Tensor operator()(const Tensor& x) const;
  void Visit(Visitor& visit);

  // Each may be undefined, as the options say.
  Variable weight;
  Variable bias;
  // The shape of the last axes.
  Shape shape;
  // Added to the variance.
  double eps;
};

struct RmsNormOptions {
  // If absent, that of the dtype which the input is computed in: 2^-23 or 2^-52.
  std::optional<double> eps = {};
  // Whether there is a weight.
  bool affine = true;
  // The dtype of the weight.
  DType dtype = DType::kF32;
};

// Divides by the root of the mean square over the last axes, which must have `shape`.
struct RmsNorm {
  // The weight has `normalized_shape`.
  explicit RmsNorm(const Shape& normalized_shape, const RmsNormOptions& options = {});

  // Gives a tensor like `x`.
  Tensor operator()(const Tensor& x) const;
  void Visit(Visitor& visit) { visit("weight", weight); }

  // Undefined if it is not affine.
  Variable weight;
  // The shape of the last axes.
  Shape shape;
  // The eps of the options.
  std::optional<double> eps;
};

// For [batch, channels, ...].
struct GroupNorm {
  // The groups must divide the channels.
  GroupNorm(int64_t group_count, int64_t channels, const NormLayerOptions& options = {});

  // Normalises each group of channels of each example.
  Tensor operator()(const Tensor& x) const;
  void Visit(Visitor& visit);

  // One entry for each channel. Each may be undefined, as the options say.
  Variable weight;
  Variable bias;
  // The number of groups.
  int64_t groups;
  // Added to the variance.
  double eps;
};

struct BatchNormOptions {
  // Added to the variance.
  double eps = 1e-5;
  // The share of the running statistics that each batch replaces. If absent, all batches count the same.
  std::optional<double> momentum = 0.1;
  // Whether there is a weight and a bias.
  bool affine = true;
  // The dtype of the parameters.
  DType dtype = DType::kF32;
  // Takes the statistics of a training batch over these ranks, which must then all call the layer and differentiate it.
  Communicator ranks = {};
};

// For [batch, channels, ...]. In training mode it uses the batch's statistics, and each call updates the running ones.
// In evaluation mode it uses those. They are f32 in an f16 or bf16 layer, and pass over a batch that is not finite.
struct BatchNorm {
  // The running statistics start as a mean of 0 and a variance of 1.
  explicit BatchNorm(int64_t channels, const BatchNormOptions& options = {});

  // Normalises each channel.
  Tensor operator()(const Tensor& x) const;
  void Visit(Visitor& visit);

  // One entry for each channel. Undefined if it is not affine.
  Variable weight;
  Variable bias;
  // One entry for each channel. The variance is unbiased.
  Variable running_mean;
  Variable running_var;
  // i64[]: how many batches the running statistics have taken in.
  Variable num_batches_tracked;
  // These members come from the options.
  double eps;
  std::optional<double> momentum;
  // SetTraining sets it.
  Flag training{true};
  // The ranks over which it takes its statistics.
  Communicator ranks;

 private:
  Tensor OverRanks(const Tensor& x) const;
};

}  // namespace spool::nn
