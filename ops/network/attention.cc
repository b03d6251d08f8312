#include <spool/abstract/execution/deferral.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attention.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/reduce.h>
#include <spool/ops/shape_rules.h>
#include <spool/ops/slice.h>
#include <spool/ops/softmax.h>

#include <cmath>

namespace spool {
namespace {

using internal::Invalid;
using internal::PublicCall;
using internal::TensorList;
using internal::Widen;

Shape Batch(const Tensor& x) { return x.shape().First(x.rank() - 3); }

Shape WithLast(const Tensor& x, int64_t size) { return x.shape().With(x.rank() - 1, size); }

absl::Status CheckHeads(const Tensor& query, const Tensor& key, const Tensor& value) {
  const auto refuse = [&](const char* why) {
    return Invalid("the query ", query, ", key ", key, " and value ", value, why);
  };
  if (query.rank() < 3 || key.rank() < 3 || value.rank() < 3 || key.dim(-3) != value.dim(-3) ||
      key.dim(-2) != value.dim(-2) || query.dim(-1) != key.dim(-1) ||
      (key.dim(-3) > 0 ? query.dim(-3) % key.dim(-3) : query.dim(-3)) != 0) {
    return refuse(
        " do not fit [batch, heads, queries, width], [batch, groups, keys, width] and [batch, groups, keys, out], with "
        "heads a multiple of groups");
  }
  const bool alike = IsFloating(query.dtype()) && key.dtype() == query.dtype() && value.dtype() == query.dtype();
  return alike ? absl::OkStatus() : refuse(" must share one floating dtype");
}

absl::Status AttentionShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& query = op.input(0);
  const Tensor& key = op.input(1);
  const Tensor& value = op.input(2);
  SPOOL_RETURN_IF_ERROR(CheckHeads(query, key, value));
  if (Batch(key) != Batch(query) || Batch(value) != Batch(query))
    return Invalid("the batches of ", query, ", ", key, " and ", value, " differ");
  const int64_t offset = op.attr(attr::kCausalOffset);
  if (offset < -query.dim(-2) || offset > key.dim(-2)) return Invalid("the causal offset ", offset, " is out of range");
  const bool backward = outputs.size() == 3;
  const bool masked = internal::HasMask(op.def(), op.num_inputs(), op.attrs());
  const bool has_key_length = op.attr(attr::kHasKeyLength);
  if (op.num_inputs() != op.def().inputs.least + int{masked} + int{has_key_length}) {
    return Invalid("its attributes do not fit its inputs");
  }
  if (has_key_length && op.input(3 + int{masked}).spec() != TensorSpec{DType::kI64, Batch(query)}) {
    return Invalid("the key length ", op.input(3 + int{masked}), " does not fit the query ", query);
  }
  if (masked) {
    const Tensor& mask = op.input(3);
    if (mask.shape() != WithLast(query, key.dim(-2)) ||
        (mask.dtype() != DType::kBool && mask.dtype() != Widened(query.dtype()))) {
      return Invalid("the mask ", mask, " does not fit the query ", query, " and key ", key);
    }
  }
  outputs[0] = {query.dtype(), WithLast(query, value.dim(-1))};
  if (!backward) return absl::OkStatus();
  const Tensor& g = op.input(op.num_inputs() - 1);
  if (g.spec() != outputs[0]) return Invalid("the attention gives ", outputs[0], ", but got ", g);
  for (int i = 0; i < 3; ++i) outputs[i] = op.input(i).spec();
  return absl::OkStatus();
}

// Attention with all of its scores in memory.
class Unfused {
 public:
  Unfused(absl::Span<const Tensor> inputs, Attrs attrs)
      : inputs_(inputs),
        scale_(attrs[attr::kScale]),
        query_(Grouped(Widen(inputs[0]) * scale_)),
        length_(attrs[attr::kHasKeyLength] ? Reshape(inputs.back(), Batch(inputs[0]).Then({1, 1, 1})) : Tensor()),
        key_(Counted(Widen(inputs[1]))),
        value_(Counted(Widen(inputs[2]))) {
    const int64_t keys = key_.dim(-2);
    Tensor scores = Ungrouped(MatMul(query_, Transpose(key_)));
    if (internal::HasMask(ops::kAttention, static_cast<int>(inputs.size()), attrs)) {
      scores = inputs[3].dtype() == DType::kBool ? Where(inputs[3], scores, -INFINITY) : scores + inputs[3];
    }
    if (length_.defined()) scores = Where(Arange(keys) < length_, scores, -INFINITY);
    if (attrs[attr::kCausalOffset] < keys - 1) {
      Tensor last_seen = Unsqueeze(Arange(inputs[0].dim(-2)) + attrs[attr::kCausalOffset], 1);
      if (length_.defined() && attrs[attr::kAlignLast]) last_seen = last_seen - (keys - length_);
      scores = Where(Arange(keys) <= last_seen, scores, -INFINITY);
    }
    const Tensor sees_a_key = Any(scores != -INFINITY, -1, {.keep_dims = true});
    weights_ = Grouped(Where(sees_a_key, Softmax(Where(sees_a_key, scores, 0)), 0));
  }

  Tensor Result() const { return Cast(Ungrouped(MatMul(weights_, value_)), inputs_[0].dtype()); }

  Tensor ScoresGrad(const Tensor& g) const {
    return Ungrouped(OpCall(ops::kSoftmaxGrad, MatMul(Grouped(Widen(g)), Transpose(value_)), weights_).Run());
  }

  void Gradients(const Tensor& g, absl::Span<Tensor> outputs) const {
    const Tensor of_scores = Grouped(ScoresGrad(g));
    outputs[0] = Ungrouped(MatMul(of_scores, key_)) * scale_;
    outputs[1] = MatMul(Transpose(of_scores), query_);
    outputs[2] = MatMul(Transpose(weights_), Grouped(Widen(g)));
    for (Tensor& output : outputs) output = Cast(output, inputs_[0].dtype());
  }

 private:
  // Zeros in place of the keys or values past the key length: a weight of 0 would not hide a NaN.
  Tensor Counted(const Tensor& x) const {
    return length_.defined() ? Where(Unsqueeze(Arange(x.dim(-2)), 1) < length_, x, 0) : x;
  }

  // The queries of all the heads in a group form one matrix, so the keys and values need no repeating.
  Tensor Grouped(const Tensor& x) const {
    const int64_t groups = inputs_[1].dim(-3);
    const int64_t rows = groups > 0 ? inputs_[0].dim(-3) / groups * inputs_[0].dim(-2) : 0;
    return Reshape(x, Batch(inputs_[0]).Then({groups, rows, x.dim(-1)}));
  }
  Tensor Ungrouped(const Tensor& x) const { return Reshape(x, WithLast(inputs_[0], x.dim(-1))); }

  absl::Span<const Tensor> inputs_;
  double scale_;
  Tensor query_;
  Tensor length_;
  Tensor key_;
  Tensor value_;
  Tensor weights_;
};

void DecomposeAttention(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const TensorList inputs = internal::InputsOf(op);
  if (outputs.size() == 1) {
    outputs[0] = Unfused(inputs, op.attrs()).Result();
  } else {
    Unfused(absl::MakeConstSpan(inputs).first(inputs.size() - 1), op.attrs()).Gradients(inputs.back(), outputs);
  }
}

constexpr OpDef AttentionOp(const char* name, int id, int least_inputs, int outputs) {
  return {.name = name,
          .id = id,
          .op_class = OpClass::kFused,
          .inputs = {least_inputs, least_inputs + 2},
          .outputs = outputs,
          .attrs = {&attr::kScale, &attr::kCausalOffset, &attr::kHasKeyLength, &attr::kAlignLast},
          .shape_rule = AttentionShape,
          .decomposition = DecomposeAttention,
          .batching = internal::OneMoreAxis,
          .precision = Precision::kMaskedProduct};
}

}  // namespace

// (query, key, value, optional mask, optional key length) -> result, all with the same batch.
constinit const OpDef ops::kAttention = AttentionOp("Attention", kAttentionId, 3, 1);
// (the same, then the cotangent of the result) -> those of (query, key, value).
constinit const OpDef ops::kAttentionGrad = AttentionOp("AttentionGrad", kAttentionGradId, 4, 3);

bool internal::HasMask(const OpDef& def, int num_inputs, Attrs attrs) {
  return num_inputs > def.inputs.least + int{attrs[attr::kHasKeyLength]};
}

Tensor internal::AttentionScoresGrad(absl::Span<const Tensor> inputs, const Tensor& g, Attrs attrs) {
  return Unfused(inputs, attrs).ScoresGrad(g);
}

Tensor Attention(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options) {
  PublicCall call("Attention", query, key, value);
  const Tensor& mask = options.mask;
  call.Allow(mask);
  call.Allow(options.key_length);
  call.Check(CheckHeads(query, key, value));
  if (IsInteger(mask.dtype())) call.Refuse("the mask must be bool or floating, but it is ", mask);
  if (options.align_last && !options.causal) call.Refuse("align_last needs causal");
  if (call.failed()) return call.error();
  Shape batch = Batch(query);
  if (!internal::BroadcastWith(batch, Batch(key)) || !internal::BroadcastWith(batch, Batch(value))) {
    return call.Refuse("the batches of the query ", query, ", key ", key, " and value ", value, " do not broadcast");
  }

  OpCall attend(ops::kAttention);
  for (const Tensor* x : {&query, &key, &value})
    attend.Add(BroadcastTo(*x, batch.Then(x->shape().From(x->rank() - 3))));
  if (mask.defined()) {
    const Tensor converted = mask.dtype() == DType::kBool ? mask : Cast(mask, Widened(query.dtype()));
    attend.Add(BroadcastTo(converted, batch.Then({query.dim(-3), query.dim(-2), key.dim(-2)})));
  }
  if (options.key_length.defined()) {
    attend.Add(BroadcastTo(internal::InRange("key_length", options.key_length, 0, key.dim(-2)), batch));
    attend.Set(attr::kHasKeyLength, true).Set(attr::kAlignLast, options.align_last);
  }
  const int64_t offset = !options.causal ? key.dim(-2) : (options.align_last ? key.dim(-2) - query.dim(-2) : 0);
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(query.dim(-1))));
  return attend.Set(attr::kScale, scale).Set(attr::kCausalOffset, offset).Run();
}

Tensor Rope(const Tensor& x, const RopeOptions& options) {
  return Rope(x, internal::Immediate(0, DType::kI64), options);
}

Tensor Rope(const Tensor& x, const Tensor& offset, const RopeOptions& options) {
  PublicCall call("Rope", x, offset);
  call.Check(internal::CheckFloating(x));
  if (x.rank() < 2 || x.dim(-1) % 2 != 0) call.Refuse("needs [..., time, width] with an even width, but got ", x);
  if (!(options.base > 0)) call.Refuse("the base must be positive, but it is ", options.base);
  if (call.failed()) return call.error();
  const Shape leading = x.shape().First(x.rank() - 2);
  if (Shape both = leading; !internal::BroadcastWith(both, offset.shape()) || both != leading) {
    return call.Refuse("the offset ", offset, " does not broadcast to the leading axes of ", x);
  }

  // In f32, the angle at a late position would be off by more than the features are.
  const int64_t half = x.dim(-1) / 2;
  const Tensor position = Unsqueeze(offset, -1) + (Arange(x.dim(-2), DType::kF64) + options.offset);
  const Tensor angle = Unsqueeze(position, -1) * Pow(options.base, Arange(half, DType::kF64) / -half);
  const Tensor wide = Widen(x);
  const Tensor cosine = Cast(Cos(angle), wide.dtype());
  const Tensor sine = Cast(Sin(angle), wide.dtype());
  const Tensor a = Slice(wide, -1, 0, half);
  const Tensor b = Slice(wide, -1, half, 2 * half);
  const Tensor first = internal::Fused([&] { return Cast(a * cosine - b * sine, x.dtype()); });
  return Concat({first, internal::Fused([&] { return Cast(b * cosine + a * sine, x.dtype()); })}, -1);
}

}  // namespace spool
