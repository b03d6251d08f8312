// Scaled dot-product attention, and the rotary encoding of positions.
#pragma once

#include <spool/abstract/attribute.h>
#include <spool/abstract/op_def.h>
#include <spool/abstract/tensor.h>

#include <cstdint>
#include <optional>

namespace spool {

struct AttentionOptions {
  // Broadcasts to [batch, heads, queries, keys]. A bool mask keeps where it is true; a floating one is added to the
  // scores. A query with every key masked gives zeros.
  Tensor mask = {};
  // Query i sees the keys up to i only.
  bool causal = false;
  // With `causal`, the last query sees up to the last key instead, as it must when earlier keys come from a cache.
  bool align_last = false;
  // Multiplies the scores. 1 / sqrt(width) if absent.
  std::optional<double> scale = {};
  // Integers that broadcast to [batch]: only this many of the first keys and values count, whatever the rest hold. It
  // can change between the calls of a compiled function, so it suits a cache that is filling up. `align_last` then
  // aligns with the last key that counts.
  Tensor key_length = {};
};

// Mixes value [batch, groups, keys, out] by how well query [batch, heads, queries, width] matches key
// [batch, groups, keys, width], giving [batch, heads, queries, out]. Each group serves heads / groups adjacent heads.
// The batch may be any number of axes, which broadcast. The result and its gradient take memory in proportion to the
// number of keys; a gradient for the mask, and other derivatives, take it in proportion to queries times keys.
Tensor Attention(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options = {});

struct RopeOptions {
  // The wavelengths grow in equal ratios, from 2 pi up to about 2 pi times this.
  double base = 10000;
  // The position of the first entry in time.
  int64_t offset = 0;
};

// For x [..., time, width], rotates feature i with feature i + width / 2, by the position times base^(-2 i / width).
Tensor Rope(const Tensor& x, const RopeOptions& options = {});
// The same with a further offset that broadcasts to [...], and can change between the calls of a compiled function.
Tensor Rope(const Tensor& x, const Tensor& offset, const RopeOptions& options = {});

namespace internal {

// Whether the fourth input of an Attention or AttentionGrad op is a mask. Any key length follows it.
bool HasMask(const OpDef& def, int num_inputs, Attrs attrs);

// For the inputs and attributes of the Attention op, the cotangent of the scores, from that of the result.
Tensor AttentionScoresGrad(absl::Span<const Tensor> inputs, const Tensor& g, Attrs attrs);

}  // namespace internal
}  // namespace spool
