// Multi-head attention, and a transformer block. A sequence is [..., time, width], as with PyTorch's batch_first.
#pragma once

#include <spool/nn/layers.h>
#include <spool/nn/norms.h>
#include <spool/ops/attention.h>

#include <functional>

namespace spool::nn {

struct MultiHeadAttentionOptions {
  // Whether the projections have biases.
  bool bias = true;
  // The dtype of the parameters.
  DType dtype = DType::kF32;
};

// Unlike PyTorch's, a bool mask keeps where it is true. It broadcasts to [..., heads, queries, keys].
struct MultiHeadAttention {
  // The heads must divide the width.
  MultiHeadAttention(int64_t width, int64_t head_count, Generator& generator,
                     const MultiHeadAttentionOptions& options = {});

  // The first attends within `x`.
  Tensor operator()(const Tensor& x, const AttentionOptions& options = {}) const;
  // Attends from `query` over `key` and `value`.
  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttentionOptions& options = {}) const;
  void Visit(Visitor& visit);

  Linear in_proj;  // Gives the queries, the keys and the values, one after another.
  // Maps the joined heads to the result.
  Linear out_proj;
  // The number of heads.
  int64_t heads;
};

struct TransformerBlockOptions {
  // The width between the two linear layers.
  int64_t feedforward = 2048;
  // Applied to the feedforward's hidden values and to both residual branches, but not to the attention's weights.
  double dropout = 0.1;
  // Relu, if empty.
  std::function<Tensor(const Tensor&)> activation = {};
  // Normalise the input of each branch, in place of each sum.
  bool norm_first = false;
  // The eps of both norms.
  double eps = 1e-5;
  // Whether the layers have biases.
  bool bias = true;
  // The dtype of the parameters.
  DType dtype = DType::kF32;
};

// PyTorch's TransformerEncoderLayer. With {.causal = true} it is a block of a decoder-only model.
struct TransformerBlock {
  // The heads must divide the width.
  TransformerBlock(int64_t width, int64_t heads, Generator& generator, const TransformerBlockOptions& options = {});

  // Gives a tensor like `x`. The options are those of its attention.
  Tensor operator()(const Tensor& x, const AttentionOptions& options = {}) const;
  void Visit(Visitor& visit);

  // Its parts, under PyTorch's names.
  MultiHeadAttention self_attn;
  Linear linear1;
  Linear linear2;
  LayerNorm norm1;
  LayerNorm norm2;
  Dropout dropout;
  // These members come from the options.
  std::function<Tensor(const Tensor&)> activation;
  bool norm_first;
};

}  // namespace spool::nn
