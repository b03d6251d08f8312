// KeyValueCache: the keys and values of the tokens so far, for one attention layer that decodes.
#pragma once

#include <spool/nn/module.h>

#include <optional>

namespace spool::nn {

struct KeyValueCacheOptions {
  // How many sequences it holds.
  int64_t batch = 1;
  // The dtype in which the keys and values are stored.
  DType dtype = DType::kF32;
};

// A module whose buffers are written in place. A compiled function follows its length with no new trace. No derivative
// passes through what it stores, so train without it.
struct KeyValueCache {
  // For `capacity` tokens, with `heads` keys and values of `width` for each.
  KeyValueCache(int64_t heads, int64_t capacity, int64_t width, const KeyValueCacheOptions& options = {});

  // Adds key and value [batch, heads, time, width]. If they do not fit, nothing changes.
  absl::Status Append(const Tensor& key, const Tensor& value) const;
  // Appends them, and gives the causal Attention of their queries over all the tokens so far.
  Tensor Attend(const Tensor& query, const Tensor& key, const Tensor& value, std::optional<double> scale = {}) const;
  // Forgets all the tokens.
  absl::Status Clear() const;
  void Visit(Visitor& visit);

  Variable keys;  // [batch, heads, capacity, width]
  // [batch, heads, capacity, width]
  Variable values;
  // i64[]: how many tokens there are, and so the position of the next. Assign less to take tokens back.
  Variable length;
};

}  // namespace spool::nn
