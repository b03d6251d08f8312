#include <spool/abstract/public_call.h>
#include <spool/ops/activation.h>
#include <spool/ops/attention.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>

#include <cmath>
#include <limits>

namespace spool {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

bool Fit(const Tensor& query, const Tensor& key, const Tensor& value) {
  return query.rank() == 4 && key.rank() == 4 && value.rank() == 4 && key.shape().First(3) == value.shape().First(3) &&
         query.dim(0) == key.dim(0) && query.dim(3) == key.dim(3) && key.dim(1) > 0 && query.dim(1) % key.dim(1) == 0;
}

Tensor Weights(Tensor scores, const AttentionOptions& options) {
  if (options.causal) scores = Where(Arange(scores.dim(3)) <= Unsqueeze(Arange(scores.dim(2)), 1), scores, kMasked);
  if (!options.mask.defined()) return Softmax(scores);
  const Tensor mask = BroadcastTo(options.mask, scores.shape());
  scores = mask.dtype() == DType::kBool ? Where(mask, scores, kMasked) : scores + Cast(mask, scores.dtype());
  const Tensor sees_a_key = Any(scores != kMasked, -1, {.keep_dims = true});
  return Where(sees_a_key, Softmax(Where(sees_a_key, scores, 0)), 0);
}

}  // namespace

Tensor Attention(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options) {
  internal::PublicCall call("Attention", query, key, value);
  call.Allow(options.mask);
  if (!Fit(query, key, value)) {
    call.Refuse("the query ", query, ", key ", key, " and value ", value, " do not fit [batch, heads, queries, width]",
                ", [batch, groups, keys, width] and [batch, groups, keys, out], with heads a multiple of groups");
  } else if (!IsFloating(query.dtype()) || key.dtype() != query.dtype() || value.dtype() != query.dtype()) {
    call.Refuse("the query ", query, ", key ", key, " and value ", value, " must share one floating dtype");
  } else if (IsInteger(options.mask.dtype())) {
    call.Refuse("the mask must be bool or floating, but it is ", options.mask);
  }
  if (call.failed()) return call.error();

  const DType wide = Widened(query.dtype());
  const Shape rows = query.shape().First(3);
  // The queries of all the heads in a group form one matrix, so the keys and values need no repeating.
  const Shape grouped{key.dim(0), key.dim(1), query.dim(1) / key.dim(1) * query.dim(2)};
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(query.dim(3))));
  const Tensor scaled = Reshape(Cast(query, wide) * scale, grouped.Then(query.dim(3)));
  const Tensor scores = Reshape(MatMul(scaled, Transpose(Cast(key, wide))), rows.Then(key.dim(2)));
  const Tensor mixed = MatMul(Reshape(Weights(scores, options), grouped.Then(key.dim(2))), Cast(value, wide));
  return Cast(Reshape(mixed, rows.Then(value.dim(3))), query.dtype());
}

}  // namespace spool
