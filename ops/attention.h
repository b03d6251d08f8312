// Scaled dot-product attention.
#pragma once

#include <spool/abstract/tensor.h>

#include <optional>

namespace spool {

struct AttentionOptions {
  // Broadcasts to [batch, heads, queries, keys]. A bool mask keeps where it is true; a floating one is added to the
  // scores. A query with every key masked gives zeros.
  Tensor mask = {};
  // Query i sees the keys up to i only.
  bool causal = false;
  // Multiplies the scores. 1 / sqrt(width) if absent.
  std::optional<double> scale = {};
};

// Mixes value [batch, groups, keys, out] by how well query [batch, heads, queries, width] matches key
// [batch, groups, keys, width], giving [batch, heads, queries, out]. Each group serves heads / groups adjacent heads.
Tensor Attention(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options = {});

}  // namespace spool
