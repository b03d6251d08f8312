// The operators on 8-bit numbers with a scale and a zero point. They compute in floating point.
#include <spool/onnx/import/operators.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>

namespace spool::internal::onnx {
namespace {

// A scale or a zero point, which is for the whole of `x`, for each entry of an axis, or for each block of one.
Tensor SpreadOver(const Call& c, int i, const Tensor& x) {
  const Tensor given = c.x(i);
  if (given.size() == 1) return Reshape(given, {});
  const int axis = AxisOf(c.Int("axis", 1), x.rank());
  const int64_t block = c.Int("block_size", 0);
  return block > 0 ? Take(given, FloorDiv(Arange(x.dim(axis)), block), axis) : AlongAxis(given, axis, x.rank());
}

Tensor Quantized(const Tensor& scaled, const Tensor& zero) {
  const DType dtype = Checked(zero).dtype();
  if (!IsInteger(dtype)) Refuse("cannot quantize to ", dtype);
  return Cast(Clip(Widen(Round(scaled)) + zero, MinInteger(dtype), MaxInteger(dtype)), dtype);
}

Values QuantizeLinear(const Call& c) {
  const Tensor x = c.x();
  const DType precision = c.Type("precision", IsFloating(c.x(1).dtype()) ? c.x(1).dtype() : DType::kF32);
  const Tensor zero = c.Has(2) ? SpreadOver(c, 2, x) : Zeros({}, c.Type("output_dtype", DType::kU8));
  return Quantized(Cast(x, precision) / Cast(SpreadOver(c, 1, x), precision), zero);
}

Values DequantizeLinear(const Call& c) {
  const Tensor x = Cast(c.x(), DType::kF32);
  return Cast((c.Has(2) ? x - SpreadOver(c, 2, x) : x) * SpreadOver(c, 1, x), c.Type("output_dtype", c.x(1).dtype()));
}

Values DynamicQuantizeLinear(const Call& c) {
  const Tensor least = Minimum(Min(c.x()), 0);
  const Tensor range = Maximum(Max(c.x()), 0) - least;
  const Tensor scale = Where(range == 0, 1, range / 255);
  const Tensor zero = Quantized(-least / scale, Zeros({}, DType::kU8));
  return {Quantized(c.x() / scale, zero), scale, zero};
}

// Input `i` less its zero point, which lies along `axis` if it is a vector.
Tensor LessZero(const Call& c, int i, int zero, int axis, DType dtype) {
  const Tensor x = Cast(c.x(i), dtype);
  if (!c.Has(zero)) return x;
  return x - (c.x(zero).size() == 1  ? Reshape(c.x(zero), {})
              : c.x(zero).rank() > 1 ? c.x(zero)
                                     : AlongAxis(c.x(zero), axis, x.rank()));
}

// f64 holds these sums exactly, and has far faster products than integers do.
Tensor WholeProduct(const Call& c, int a, int a_zero, int b, int b_zero) {
  return MatMul(LessZero(c, a, a_zero, c.x(a).rank() - 2, DType::kF64),
                LessZero(c, b, b_zero, c.x(b).rank() - 1, DType::kF64));
}

Tensor WholeConvolution(const Call& c, int x, int x_zero, int weight, int weight_zero, const Tensor& bias) {
  return Round(Convolve(c, LessZero(c, x, x_zero, 1, DType::kF64), LessZero(c, weight, weight_zero, 0, DType::kF64),
                        bias.defined() ? Cast(bias, DType::kF64) : bias));
}

Values QLinearMatMul(const Call& c) {
  const Tensor by_rows = c.x(1).rank() == 1 && c.x(1).size() > 1 ? Unsqueeze(c.x(1), 1) : c.x(1);
  return Quantized(WholeProduct(c, 0, 2, 3, 5) * (by_rows * c.x(4) / c.x(6)), c.x(7));
}

Values QLinearConv(const Call& c) {
  const Tensor sums = WholeConvolution(c, 0, 2, 3, 5, c.Optional(8));
  return Quantized(sums * AlongAxis(Flatten(c.x(1) * c.x(4) / c.x(6)), 1, sums.rank()), c.x(7));
}

// clang-format off
constexpr Operator kQuantizedOperators[] = {
    {"QuantizeLinear",        QuantizeLinear, "axis block_size output_dtype precision saturate"},
    {"DequantizeLinear",      DequantizeLinear, "axis block_size output_dtype"},
    {"DynamicQuantizeLinear", DynamicQuantizeLinear},
    {"MatMulInteger",         SPOOL_RUN(Cast(WholeProduct(c, 0, 2, 1, 3), DType::kI32))},
    {"QLinearMatMul",         QLinearMatMul},
    {"ConvInteger",           SPOOL_RUN(Cast(WholeConvolution(c, 0, 2, 1, 3, {}), DType::kI32)), "auto_pad dilations group kernel_shape pads strides"},
    {"QLinearConv",           QLinearConv, "auto_pad dilations group kernel_shape pads strides"},
};
// clang-format on

}  // namespace

absl::Span<const Operator> QuantizedOperators() { return kQuantizedOperators; }

}  // namespace spool::internal::onnx
