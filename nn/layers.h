// The basic layers. All layers have PyTorch's parameter names, layouts and initialisation.
//
// A layer that was given bad sizes holds the error, and every call returns it.
#pragma once

#include <spool/abstract/variable.h>
#include <spool/nn/module.h>
#include <spool/ops/pooling.h>
#include <spool/ops/random.h>

#include <cstdint>
#include <optional>

namespace spool::nn {

struct LinearOptions {
  // Whether there is a bias.
  bool bias = true;
  // The dtype of the parameters.
  DType dtype = DType::kF32;
};

// Maps [..., in] to [..., out].
struct Linear {
  // The layer draws its parameters, or takes those that it is given.
  Linear(int64_t in, int64_t out, Generator& generator, const LinearOptions& options = {});
  Linear(Variable its_weight, Variable its_bias) : weight(std::move(its_weight)), bias(std::move(its_bias)) {}

  // Gives x times the transposed weight, plus the bias.
  Tensor operator()(const Tensor& x) const;
  void Visit(Visitor& visit);

  Variable weight;  // [out, in]
  Variable bias;    // [out], or undefined
  // Defined only if the weight has 8 bits: see nn::Quantized.
  Variable weight_scale = {};
};

struct EmbeddingOptions {
  // This entry starts as zeros, and gets no gradient. A negative one counts from the end.
  std::optional<int64_t> padding_index = {};
  // The dtype of the weight.
  DType dtype = DType::kF32;
};

// Maps integers [...], from 0 to count - 1, to [..., width].
struct Embedding {
  // Draws `count` entries from the standard normal distribution.
  Embedding(int64_t count, int64_t width, Generator& generator, const EmbeddingOptions& options = {});

  // Looks up each id. One that is out of range is an error.
  Tensor operator()(const Tensor& ids) const;
  // A layer from [..., width] to [..., count] that is tied to this one.
  Linear Tied() const;
  void Visit(Visitor& visit) { visit.Matrix("weight", weight, weight_scale); }

  Variable weight;  // [count, width]
  // The padding index of the options, made non-negative.
  std::optional<int64_t> padding_index;
  // Defined only if the weight has 8 bits. The results are then f32.
  Variable weight_scale = {};
};

// These two pool over all the spatial axes of their input:  nn::MaxPool({.kernel_size = 2})
struct MaxPool {
  // It has no parameters.
  explicit MaxPool(const MaxPoolOptions& pool_options) : options(pool_options) {}
  // Calls spool::MaxPool.
  Tensor operator()(const Tensor& x) const { return spool::MaxPool(x, options); }

  // The options that it was made with.
  MaxPoolOptions options;
};

// Takes the mean of each window, over all the spatial axes of its input.
struct AvgPool {
  // It has no parameters.
  explicit AvgPool(const AvgPoolOptions& pool_options) : options(pool_options) {}
  // Calls spool::AvgPool.
  Tensor operator()(const Tensor& x) const { return spool::AvgPool(x, options); }

  // The options that it was made with.
  AvgPoolOptions options;
};

// Applies Dropout in training mode, and does nothing in evaluation mode.
struct Dropout {
  // It shares the generator's stream.
  Dropout(double drop_rate, Generator& stream) : rate(drop_rate), generator(stream) {}

  // Zeroes each element with the probability `rate`, and scales the rest up.
  Tensor operator()(const Tensor& x) const;
  void Visit(Visitor& visit) { visit.TrainingMode(training); }

  // The probability that an element is dropped.
  double rate;
  // What it draws from.
  Generator generator;
  // SetTraining sets it.
  Flag training{true};
};

// Maps [batch, ...] to [batch, the rest].
struct Flatten {
  // Joins all the axes but the first.
  Tensor operator()(const Tensor& x) const;
};

}  // namespace spool::nn
