#include <spool/abstract/execution/deferral.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/abstract/placement.h>
#include <spool/abstract/state/transaction.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise/checks.h>
#include <spool/ops/elementwise/scalars.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/random.h>
#include <spool/ops/reduce.h>
#include <spool/ops/shape_rules.h>
#include <spool/ops/sort.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace spool {
namespace {

using internal::Invalid;
using internal::PublicCall;

absl::Status CheckKey(const Tensor& key) {
  return key.spec() == TensorSpec{DType::kI64, 2} ? absl::OkStatus() : Invalid("the key must be i64[2], not ", key);
}

absl::Status NextKeyShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  outputs[0] = op.input(0).spec();
  return CheckKey(op.input(0));
}

// The seed stays, and the count of draws goes up by one.
void DecomposeNextKey(const AbstractOperation& op, absl::Span<Tensor> outputs) { outputs[0] = op.input(0) + Arange(2); }

absl::Status UniformShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  outputs[0] = {op.attr(attr::kDType), op.attr(attr::kShape)};
  if (!IsFloating(outputs[0].dtype)) return Invalid("needs a floating dtype, but got ", outputs[0].dtype);
  return CheckKey(op.input(0));
}

absl::Status IntegerShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  outputs[0] = {DType::kI64, op.attr(attr::kShape)};
  const int64_t low = op.attr(attr::kLow);
  const int64_t high = op.attr(attr::kHigh);
  if (low >= high) return Invalid("there is no integer from ", low, " up to ", high);
  if (op.num_inputs() == 2 && op.input(1).spec() != outputs[0])
    return Invalid("the bounds must be ", outputs[0], ", not ", op.input(1));
  return CheckKey(op.input(0));
}

// Box and Muller's method. 1 - u is never 0.
void DecomposeNormal(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const auto uniform = [&](const Tensor& key) { return OpCall(ops::kRandomUniform, key).SetAll(op.attrs()).Run(); };
  outputs[0] = internal::Fused([&] {
    Tensor radius = Sqrt(-2 * Log1p(-uniform(op.input(0))));
    return std::move(radius) * Cos(2 * std::numbers::pi * uniform(OpCall(ops::kNextKey, op.input(0)).Run()));
  });
}

// Gives the key for the first of some draws, and counts them in the generator.
Tensor NextKey(Generator& generator, int draws = 1) {
  internal::Transaction transaction({&generator.state(), 1});
  const Tensor key = internal::ReadNow(generator.state());
  Tensor next = key;
  for (int i = 0; i < draws; ++i) next = OpCall(ops::kNextKey, next).Run();
  if (Tensor counted = transaction.Commit({next}); CarriesError(counted)) return counted;
  // A draw runs where its key is.
  return internal::PlacedDevice() ? ToDevice(key, internal::PlacedDevice()) : key;
}

Tensor UnitUniform(const Shape& shape, DType dtype, Generator& generator) {
  return OpCall(ops::kRandomUniform, NextKey(generator)).Set(attr::kShape, shape).Set(attr::kDType, dtype).Run();
}

// In f64, and never 0.
Tensor OpenUniform(const Shape& shape, Generator& generator) {
  return Maximum(UnitUniform(shape, DType::kF64, generator), 0x1p-54);
}

}  // namespace

// (key) -> the key of the draw after it. Vmap knows by this op which of a region's results are keys.
constinit const OpDef ops::kNextKey{
    .name = "NextKey", .id = kNextKeyId, .shape_rule = NextKeyShape, .decomposition = DecomposeNextKey};

// (key) -> values in [0, 1).
constinit const OpDef ops::kRandomUniform{.name = "RandomUniform",
                                          .id = kRandomUniformId,
                                          .op_class = OpClass::kRandom,
                                          .attrs = {&attr::kShape, &attr::kDType},
                                          .shape_rule = UniformShape};

// (key) -> standard normal values, from the uniform draws of that key and the next.
constinit const OpDef ops::kRandomNormal{.name = "RandomNormal",
                                         .id = kRandomNormalId,
                                         .op_class = OpClass::kRandom,
                                         .attrs = {&attr::kShape, &attr::kDType},
                                         .shape_rule = UniformShape,
                                         .decomposition = DecomposeNormal};

// (key, optional bounds in place of `high`) -> values in [low, high).
constinit const OpDef ops::kRandomInteger{.name = "RandomInteger",
                                          .id = kRandomIntegerId,
                                          .op_class = OpClass::kRandom,
                                          .inputs = {1, 2},
                                          .attrs = {&attr::kShape, &attr::kLow, &attr::kHigh},
                                          .shape_rule = IntegerShape};

Generator::Generator(uint64_t seed) : state_(Constant<int64_t>({static_cast<int64_t>(seed), 0})) {}

Tensor RandomUniform(const Shape& shape, Generator& generator, const UniformOptions& options) {
  PublicCall call("RandomUniform");
  const double low = options.low;
  const double high = options.high;
  const DType dtype = options.dtype;
  if (!(low <= high && std::isfinite(low) && std::isfinite(high)))
    return call.Refuse("no range runs from ", low, " to ", high);
  if (IsFloating(dtype) && !internal::InRangeOf(dtype, std::max({-low, high, 1.0}))) {
    return call.Refuse(dtype, " cannot hold the range from ", low, " to ", high);
  }
  // The few bits of a half would all round one way, so it is drawn in f32 and rounded to the nearest.
  const DType wide = Widened(dtype);
  Tensor unit = UnitUniform(shape, wide, generator);
  if (CarriesError(unit)) return unit;
  return internal::Fused([&] {
    if (low == 0 && high == 1) {
      if (dtype == wide) return unit;
      return Cast(Minimum(std::move(unit), 1 - std::ldexp(1.0, -internal::SignificantBits(dtype))), dtype);
    }
    if (high - low <= internal::MaxFloat(wide)) return Cast(std::move(unit) * (high - low) + low, dtype);
    return Cast((std::move(unit) * (high / 2 - low / 2) + low / 2) * 2, dtype);
  });
}

Tensor RandomNormal(const Shape& shape, Generator& generator, const NormalOptions& options) {
  PublicCall call("RandomNormal");
  if (!(options.stddev >= 0)) return call.Refuse("stddev must not be negative, but it is ", options.stddev);
  if (!std::isfinite(options.mean) || !std::isfinite(options.stddev)) {
    return call.Refuse("the mean and stddev must be finite, but they are ", options.mean, " and ", options.stddev);
  }
  Tensor x = OpCall(ops::kRandomNormal, NextKey(generator, /*draws=*/2))
                 .Set(attr::kShape, shape)
                 .Set(attr::kDType, Widened(options.dtype))
                 .Run();
  return internal::Fused([&] {
    if (options.stddev != 1 || options.mean != 0) x = std::move(x) * options.stddev + options.mean;
    return Cast(x, options.dtype);
  });
}

Tensor RandomTruncatedNormal(const Shape& shape, Generator& generator, const TruncatedNormalOptions& options) {
  PublicCall call("RandomTruncatedNormal");
  // The upper tail keeps its precision, so a range that lies mostly below the mean is mirrored.
  const double scale =
      (options.high - options.mean < options.mean - options.low ? -1 : 1) * std::numbers::sqrt2 * options.stddev;
  const double tails[] = {std::erfc((options.low - options.mean) / scale),
                          std::erfc((options.high - options.mean) / scale)};
  if (!(options.stddev > 0 && options.low < options.high && std::max(tails[0], tails[1]) > 1e-280)) {
    return call.Refuse("a normal with mean ", options.mean, " and stddev ", options.stddev, " has no values from ",
                       options.low, " to ", options.high);
  }
  if (!IsFloating(options.dtype)) return call.Refuse("needs a floating dtype, but got ", options.dtype);
  return internal::Fused([&] {
    const Tensor tail = tails[0] + OpenUniform(shape, generator) * (tails[1] - tails[0]);
    const Tensor standard = OpCall(ops::kInverseErfc, Clip(tail, 1e-300, 2 - 0x1p-52)).Run();
    return Cast(Clip(options.mean + scale * standard, options.low, options.high), options.dtype);
  });
}

Tensor RandomBernoulli(const Tensor& probability, Generator& generator) {
  PublicCall call("RandomBernoulli", probability);
  call.Check(internal::CheckFloating(probability));
  if (call.failed()) return call.error();
  const Tensor valid =
      internal::Assert(probability >= 0 && probability <= 1, "a probability is NaN, or is not from 0 to 1");
  return CarriesError(valid) ? valid : valid && UnitUniform(probability.shape(), DType::kF64, generator) < probability;
}

Tensor RandomCategorical(const Tensor& logits, Generator& generator) {
  PublicCall call("RandomCategorical", logits);
  call.Check(internal::CheckFloating(logits));
  if (logits.dim(-1) == 0) call.Refuse("the logits ", logits, " have no classes");
  if (call.failed()) return call.error();
  return internal::Fused([&] {
    const Tensor wide = Cast(StopGradient(logits), DType::kF64);
    const Tensor greatest = Max(wide, -1, {.keep_dims = true});
    Tensor shifted = internal::Requiring(greatest > -INFINITY, "a row of the logits has a NaN, or no possible class",
                                         Where(wide == greatest, 0, wide - greatest));
    if (CarriesError(shifted)) return shifted;
    // With Gumbel noise added, each logit is the greatest as often as it should be drawn.
    return ArgMax(std::move(shifted) - Log(-Log(OpenUniform(logits.shape(), generator))), -1);
  });
}

Tensor RandomInteger(const Shape& shape, int64_t low, int64_t high, Generator& generator) {
  const PublicCall call("RandomInteger");
  return OpCall(ops::kRandomInteger, NextKey(generator))
      .Set(attr::kShape, shape)
      .Set(attr::kLow, low)
      .Set(attr::kHigh, high)
      .Run();
}

Tensor RandomInteger(const Shape& shape, int64_t low, const Tensor& high, Generator& generator) {
  PublicCall call("RandomInteger", high);
  if (low == INT64_MAX) call.Refuse("there is no integer above ", low);
  if (call.failed()) return call.error();
  Tensor bounds = BroadcastTo(internal::InRange("high", high, low + 1, INT64_MAX), shape);
  if (CarriesError(bounds)) return bounds;
  return OpCall(ops::kRandomInteger, NextKey(generator), bounds)
      .Set(attr::kShape, shape)
      .Set(attr::kLow, low)
      .Set(attr::kHigh, INT64_MAX)
      .Run();
}

Tensor RandomPermutation(int64_t count, Generator& generator) {
  const PublicCall call("RandomPermutation");
  return ArgSort(RandomInteger(count, INT64_MIN, INT64_MAX, generator));
}

Tensor Dropout(const Tensor& x, double rate, Generator& generator) {
  PublicCall call("Dropout", x);
  if (!(rate >= 0 && rate <= 1)) call.Refuse("the rate must be between 0 and 1, but it is ", rate);
  if (call.failed()) return call.error();
  if (rate == 0) return x;
  return internal::Fused([&] {
    return Where(UnitUniform(x.shape(), DType::kF32, generator) < rate, 0, x * (rate < 1 ? 1 / (1 - rate) : 0));
  });
}

}  // namespace spool
