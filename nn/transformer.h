// Multi-head attention, and a transformer block. A sequence is [..., time, width], as with PyTorch's batch_first.
#pragma once

#include <spool/nn/layers.h>
#include <spool/nn/norms.h>
#include <spool/ops/attention.h>

#include <functional>

namespace spool::nn {

struct MultiHeadAttentionOptions {
  bool bias = true;
  DType dtype = DType::kF32;
};

// Unlike PyTorch's, a bool mask keeps where it is true. It broadcasts to [..., heads, queries, keys].
struct MultiHeadAttention {
  MultiHeadAttention(int64_t width, int64_t head_count, Generator& generator,
                     const MultiHeadAttentionOptions& options = {});

  // The first attends within `x`.
  Tensor operator()(const Tensor& x, const AttentionOptions& options = {}) const;
  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttentionOptions& options = {}) const;
  void Visit(Visitor& visit);

  Linear in_proj;  // Gives the queries, the keys and the values, one after another.
  Linear out_proj;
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
  double eps = 1e-5;
  bool bias = true;
  DType dtype = DType::kF32;
};

// PyTorch's TransformerEncoderLayer. With {.causal = true} it is a block of a decoder-only model.
struct TransformerBlock {
  TransformerBlock(int64_t width, int64_t heads, Generator& generator, const TransformerBlockOptions& options = {});

  Tensor operator()(const Tensor& x, const AttentionOptions& options = {}) const;
  void Visit(Visitor& visit);

  MultiHeadAttention self_attn;
  Linear linear1;
  Linear linear2;
  LayerNorm norm1;
  LayerNorm norm2;
  Dropout dropout;
  std::function<Tensor(const Tensor&)> activation;
  bool norm_first;
};

}  // namespace spool::nn
