#include <spool/abstract/op_call.h>
#include <spool/abstract/public_call.h>
#include <spool/abstract/variable_cell.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/random.h>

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
  SPOOL_RETURN_IF_ERROR(internal::CheckIsCell(op.input(0)));
  return CheckKey(op.input(0));
}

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
  return CheckKey(op.input(0));
}

Tensor NextKey(Generator& generator) { return OpCall(ops::kNextKey, generator.state().cell()).Run(); }

Tensor UnitUniform(const Shape& shape, DType dtype, Generator& generator) {
  return OpCall(ops::kRandomUniform, NextKey(generator)).Set(attr::kShape, shape).Set(attr::kDType, dtype).Run();
}

}  // namespace

// (a generator's state) -> its value, which is the key for one draw. Counts that draw in the state.
constinit const OpDef ops::kNextKey{
    .name = "NextKey", .id = kNextKeyId, .op_class = OpClass::kState, .shape_rule = NextKeyShape};

// (key) -> values in [0, 1).
constinit const OpDef ops::kRandomUniform{.name = "RandomUniform",
                                          .id = kRandomUniformId,
                                          .op_class = OpClass::kRandom,
                                          .attrs = {&attr::kShape, &attr::kDType},
                                          .shape_rule = UniformShape};

// (key) -> values in [low, high).
constinit const OpDef ops::kRandomInteger{.name = "RandomInteger",
                                          .id = kRandomIntegerId,
                                          .op_class = OpClass::kRandom,
                                          .attrs = {&attr::kShape, &attr::kLow, &attr::kHigh},
                                          .shape_rule = IntegerShape};

Generator::Generator(uint64_t seed) : state_(Constant<int64_t>({static_cast<int64_t>(seed), 0})) {}

Tensor RandomUniform(const Shape& shape, Generator& generator, const UniformOptions& options) {
  PublicCall call("RandomUniform");
  const double width = options.high - options.low;
  if (!(width >= 0 && std::isfinite(width))) {
    return call.Refuse("no range runs from ", options.low, " to ", options.high);
  }
  Tensor unit = UnitUniform(shape, options.dtype, generator);
  return options.low == 0 && width == 1 ? unit : std::move(unit) * width + options.low;
}

Tensor RandomNormal(const Shape& shape, Generator& generator, const NormalOptions& options) {
  PublicCall call("RandomNormal");
  if (!(options.stddev >= 0)) return call.Refuse("stddev must not be negative, but it is ", options.stddev);
  // Box and Muller's method. 1 - u is never 0.
  const DType wide = Widened(options.dtype);
  Tensor radius = Sqrt(-2 * Log1p(-UnitUniform(shape, wide, generator)));
  if (CarriesError(radius)) return radius;
  Tensor unit = std::move(radius) * Cos(2 * std::numbers::pi * UnitUniform(shape, wide, generator));
  return Cast(std::move(unit) * options.stddev + options.mean, options.dtype);
}

Tensor RandomInteger(const Shape& shape, int64_t low, int64_t high, Generator& generator) {
  const PublicCall call("RandomInteger");
  return OpCall(ops::kRandomInteger, NextKey(generator))
      .Set(attr::kShape, shape)
      .Set(attr::kLow, low)
      .Set(attr::kHigh, high)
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
  return Where(UnitUniform(x.shape(), DType::kF32, generator) < rate, 0, x * (rate < 1 ? 1 / (1 - rate) : 0));
}

}  // namespace spool
