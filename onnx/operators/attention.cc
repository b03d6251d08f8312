// Attention, and rotary positions.
#include <spool/onnx/import/operators.h>
#include <spool/ops/attention.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/rearrange.h>
#include <spool/ops/reduce.h>
#include <spool/ops/slice.h>
#include <spool/ops/softmax.h>

#include <cmath>

namespace spool::internal::onnx {
namespace {

// Input `i` as [batch, heads, time, width].
Tensor ByHeads(const Call& c, int i, const char* heads) {
  const Tensor x = c.x(i, 3, 4);
  if (x.rank() == 4) return x;
  const int64_t count = Bounded(heads, c.Int(heads));
  return Checked(Transpose(Reshape(x, {x.dim(0), x.dim(1), count, x.dim(2) / count}), 1, 2));
}

Tensor LikeFirstInput(const Call& c, const Tensor& by_heads) {
  return RoundLike(c.x().rank() == 4 ? by_heads : Flatten(Transpose(by_heads, 1, 2), 2), c.x());
}

// What the attributes and the inputs hide, as Attention takes it. It is undefined if they hide nothing.
Tensor MaskOf(const Call& c, int64_t queries, int64_t keys, bool causal) {
  const Tensor key = Arange(keys);
  Tensor position = Unsqueeze(Arange(queries), 1);
  Tensor seen;
  const auto see_only = [&](const Tensor& these) { seen = seen.defined() ? seen && these : these; };
  if (c.Has(4)) {
    position += c.x(4).dim(2);
  } else if (c.Has(6)) {
    position = position + AlongAxis(c.x(6), 0, 4) - queries;
  }
  if (c.Has(6)) see_only(key < AlongAxis(c.x(6), 0, 4));
  if (causal) see_only(key <= position);
  if (c.Int("left_window_size", -1) >= 0) see_only(position - key <= c.Int("left_window_size"));
  if (c.Int("right_window_size", -1) >= 0) see_only(key - position <= c.Int("right_window_size"));
  if (!c.Has(3)) return seen;

  const Tensor given = c.x(3, 1, 4);
  const PadWidth missing{0, given.dim(-1) == 1 && c.opset() < 24 ? 0 : keys - given.dim(-1)};
  if (given.dtype() == DType::kBool) return seen.defined() ? seen && Pad(given, {missing}) : Pad(given, {missing});
  const Tensor bias = Pad(Cast(given, c.x().dtype()), {missing}, {.value = -INFINITY});
  return seen.defined() ? Where(seen, bias, -INFINITY) : bias;
}

Values Attend(const Call& c) {
  const Tensor query = ByHeads(c, 0, "q_num_heads");
  const auto with_past = [&](int i, int past) {
    const Tensor now = ByHeads(c, i, "kv_num_heads");
    return c.Has(past) ? Checked(Concat({c.x(past), now}, 2)) : now;
  };
  const Tensor key = with_past(1, 4);
  const Tensor value = with_past(2, 5);
  const double scale = c.Float("scale", 1 / std::sqrt(static_cast<double>(query.dim(3))));
  const double cap = c.Float("softcap", 0);
  const bool fused = cap == 0 && !c.Wants(3) && value.dtype() == query.dtype();
  const bool plainly_causal = fused && c.Flag("is_causal") && !c.Has(4) && !c.Has(6);
  const Tensor mask = MaskOf(c, query.dim(2), key.dim(2), c.Flag("is_causal") && !plainly_causal);
  if (fused)
    return {LikeFirstInput(c, Attention(query, key, value, {.mask = mask, .causal = plainly_causal, .scale = scale})),
            key, value};

  const int64_t sharing = Bounded("the heads in a group", query.dim(1) / Bounded("the number of heads", key.dim(1)));
  const Tensor groups = FloorDiv(Arange(query.dim(1)), sharing);
  const Tensor raw = MatMul(Widen(query), Transpose(Take(Widen(key), groups, 1))) * scale;
  const Tensor capped = cap != 0 ? cap * Tanh(raw / cap) : raw;
  const Tensor biased = !mask.defined()                ? capped
                        : mask.dtype() == DType::kBool ? Where(mask, capped, -INFINITY)
                                                       : capped + mask;
  const Tensor blind = All(biased == -INFINITY, -1, kKeep);
  const Tensor weights = Where(blind, 0, Softmax(Where(blind, 0, biased)));
  const Tensor stages[] = {raw, capped, biased, weights};
  const Tensor mixed = MatMul(weights, Take(Cast(value, weights.dtype()), groups, 1));
  return {LikeFirstInput(c, mixed), key, value, RoundLike(stages[AxisOf(c.Int("qk_matmul_output_mode", 0), 4)], query)};
}

Values Rotate(const Call& c) {
  const Tensor x = Widen(ByHeads(c, 0, "num_heads"));
  const int64_t width = c.Int("rotary_embedding_dim", 0) > 0 ? c.Int("rotary_embedding_dim") : x.dim(3);
  const auto table = [&](int i) {
    return Unsqueeze(Slice(c.Has(3) ? Take(c.x(i), c.x(3)) : c.x(i), -1, 0, width / 2), 1);
  };
  const bool interleaved = c.Flag("interleaved");
  const Tensor a = interleaved ? Slice(x, 3, 0, width, 2) : Slice(x, 3, 0, width / 2);
  const Tensor b = interleaved ? Slice(x, 3, 1, width, 2) : Slice(x, 3, width / 2, width);
  const Tensor cosine = table(1);
  const Tensor sine = table(2);
  const Tensor turned = Stack({a * cosine - b * sine, a * sine + b * cosine}, interleaved ? 4 : 3);
  return LikeFirstInput(c, Concat({Flatten(turned, 3), Slice(x, 3, width, INT64_MAX)}, 3));
}

// clang-format off
constexpr Operator kAttentionOperators[] = {
    {"Attention",       Attend, "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size "
                                "scale softcap softmax_precision"},
    {"RotaryEmbedding", Rotate, "interleaved num_heads rotary_embedding_dim"},
};
// clang-format on

}  // namespace

absl::Span<const Operator> AttentionOperators() { return kAttentionOperators; }

}  // namespace spool::internal::onnx
