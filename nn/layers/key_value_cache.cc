#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/state/transaction.h>
#include <spool/nn/key_value_cache.h>
#include <spool/nn/layers/layer_scope.h>
#include <spool/ops/attention.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>

namespace spool::nn {
namespace {

// Gives a tensor that carries any error.
Tensor AppendTokens(const KeyValueCache& cache, const Tensor& key, const Tensor& value) {
  internal::PublicCall call("nn::KeyValueCache", key, value, cache.keys.cell());
  const Shape& room = cache.keys.shape();
  if (!call.failed() && (key.rank() != 4 || key.shape().With(2, room[2]) != room || value.shape() != key.shape() ||
                         key.dim(2) > room[2])) {
    call.Refuse("the key ", key, " and the value ", value, " do not fit a cache of ", room);
  }
  if (call.failed()) return call.error();
  const Variable state[] = {cache.keys, cache.values, cache.length};
  internal::Transaction transaction(state);
  const Tensor length = internal::InRange("the length with these tokens", internal::ReadNow(cache.length) + key.dim(2),
                                          key.dim(2), room[2]);
  const auto with = [&](const Variable& stored, const Tensor& part) {
    return DynamicUpdateSlice(internal::ReadNow(stored), 2, length - key.dim(2),
                              Cast(StopGradient(part), stored.dtype()));
  };
  return transaction.Commit({with(cache.keys, key), with(cache.values, value), length});
}

}  // namespace

KeyValueCache::KeyValueCache(int64_t heads, int64_t capacity, int64_t width, const KeyValueCacheOptions& options) {
  internal::PublicCall call("nn::KeyValueCache");
  if (!IsFloating(options.dtype)) call.Refuse("needs a floating dtype, but got ", options.dtype);
  keys = Variable(call.failed() ? call.error() : Zeros({options.batch, heads, capacity, width}, options.dtype));
  values = Variable(keys.Read());
  length = Variable(Zeros({}, DType::kI64));
}

absl::Status KeyValueCache::Append(const Tensor& key, const Tensor& value) const {
  return AppendTokens(*this, key, value).status();
}

Tensor KeyValueCache::Attend(const Tensor& query, const Tensor& key, const Tensor& value,
                             std::optional<double> scale) const {
  const internal::LayerScope layer(keys);
  internal::PublicCall call("nn::KeyValueCache", query, key, value);
  if (query.rank() != 4 || query.shape().With(1, key.dim(1)) != key.shape() || key.dim(1) < 1 ||
      query.dim(1) % key.dim(1) != 0) {
    call.Refuse("the query ", query, " does not fit the key ", key);
  }
  Tensor appended = call.failed() ? call.error() : AppendTokens(*this, key, value);
  if (CarriesError(appended)) return appended;
  // The result fails too if the tokens turn out not to fit.
  const Tensor filled = internal::IsPending(appended) ? Where(appended, length, length) : length.Read();
  return Cast(Attention(Cast(query, keys.dtype()), keys, values,
                        {.causal = true, .align_last = true, .scale = scale, .key_length = filled}),
              query.dtype());
}

absl::Status KeyValueCache::Clear() const { return length.Assign(ZerosLike(length)); }

void KeyValueCache::Visit(Visitor& visit) {
  visit.Buffer("keys", keys);
  visit.Buffer("values", values);
  visit.Buffer("length", length);
}

}  // namespace spool::nn
