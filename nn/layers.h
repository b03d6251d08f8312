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
  bool bias = true;
  DType dtype = DType::kF32;
};

// Maps [..., in] to [..., out].
struct Linear {
  Linear(int64_t in, int64_t out, Generator& generator, const LinearOptions& options = {});
  Linear(Variable its_weight, Variable its_bias) : weight(std::move(its_weight)), bias(std::move(its_bias)) {}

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
  DType dtype = DType::kF32;
};

// Maps integers [...], from 0 to count - 1, to [..., width].
struct Embedding {
  Embedding(int64_t count, int64_t width, Generator& generator, const EmbeddingOptions& options = {});

  Tensor operator()(const Tensor& ids) const;
  // A layer from [..., width] to [..., count] that is tied to this one.
  Linear Tied() const;
  void Visit(Visitor& visit) { visit.Matrix("weight", weight, weight_scale); }

  Variable weight;  // [count, width]
  std::optional<int64_t> padding_index;
  // Defined only if the weight has 8 bits. The results are then f32.
  Variable weight_scale = {};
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
