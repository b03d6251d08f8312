#include <spool/abstract/execution/deferral.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/linalg/quantized_product.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/quantize.h>
#include <spool/ops/reduce.h>
#include <spool/ops/shape_rules.h>
#include <spool/ops/slice.h>

namespace spool {
namespace internal {
namespace {

absl::Status CheckCodes(const Tensor& codes, const Tensor& scales) {
  if (codes.dtype() != DType::kI8 || scales.dtype() != DType::kF32)
    return Invalid("needs i8 codes and f32 scales, but got ", codes, " and ", scales);
  const int last = codes.rank() - 1;
  if (last >= 0 && scales.rank() == codes.rank() && codes.shape().First(last) == scales.shape().First(last)) {
    const int64_t size = GroupSize(codes.dim(-1), scales.dim(-1));
    if ((codes.dim(-1) + size - 1) / size == scales.dim(-1)) return absl::OkStatus();
  }
  return Invalid("the scales ", scales, " are not those of groups of ", codes, " whose size is a power of two");
}

absl::Status QuantizedProductShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& x = op.input(0);
  const Tensor& codes = op.input(1);
  const int inner = op.attr(attr::kTransposed) ? 0 : 1;
  SPOOL_RETURN_IF_ERROR(CheckCodes(codes, op.input(2)));
  if (x.dtype() != DType::kF32 || x.rank() != 2 || codes.rank() != 2 || x.dim(1) != codes.dim(inner))
    return Invalid("cannot multiply ", x, " by the codes ", codes);
  outputs[0] = {DType::kF32, {x.dim(0), codes.dim(1 - inner)}};
  return absl::OkStatus();
}

void DecomposeQuantizedProduct(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const Tensor weight = Dequantize(op.input(1), op.input(2));
  outputs[0] = op.attr(attr::kTransposed) ? MatMul(op.input(0), weight) : Linear(op.input(0), weight);
}

bool BatchQuantizedProduct(const BatchedOp& op, absl::Span<Tensor> outputs) {
  if (op.batched(1) || op.batched(2)) return false;
  const Tensor rows = MergeAxes(op.input(0), 0);
  const Tensor product = OpCall(op.def(), rows, op.input(1), op.input(2)).SetAll(op.attrs()).Run();
  outputs[0] = SplitAxis(product, 0, op.size(), op.shape(0)[0]);
  return true;
}

Tensor OutOfGroups(const Tensor& groups, int64_t columns) { return Slice(Flatten(groups, -2), -1, 0, columns); }

}  // namespace

Tensor InGroups(const Tensor& x, int64_t groups) {
  const int64_t size = GroupSize(x.dim(-1), groups);
  const Shape leading = x.shape().First(std::max(x.rank() - 1, 0));
  const int64_t spare = groups * size - x.dim(-1);
  return Reshape(spare > 0 ? Concat({x, Zeros(leading.Then(spare), x.dtype())}, -1) : x, leading.Then({groups, size}));
}

}  // namespace internal

constinit const OpDef ops::kQuantizedProduct{.name = "QuantizedProduct",
                                             .inputs = 3,
                                             .attrs = {&attr::kTransposed},
                                             .shape_rule = internal::QuantizedProductShape,
                                             .decomposition = internal::DecomposeQuantizedProduct,
                                             .cpu_kernel = &internal::kQuantizedProductKernel,
                                             .gradient = &internal::kQuantizedProductRule,
                                             .batching = internal::BatchQuantizedProduct};

QuantizeResult Quantize(const Tensor& matrix, const QuantizeOptions& options) {
  // A band of this many weights is widened at a time.
  constexpr int64_t kBand = 1 << 18;
  internal::PublicCall call("Quantize", matrix);
  call.Check(internal::CheckFloating(matrix));
  if (matrix.rank() != 2) call.Refuse("needs a matrix, but got ", matrix);
  if (options.group_size < 1 || !std::has_single_bit<uint64_t>(options.group_size))
    call.Refuse("the group_size must be a power of two, but it is ", options.group_size);
  if (call.failed()) return {call.error(), call.error()};

  const int64_t columns = matrix.dim(1);
  const int64_t groups = (columns + options.group_size - 1) / options.group_size;
  const int64_t band = std::max<int64_t>(kBand / std::max<int64_t>(columns, 1), 1);
  QuantizeResult result{Zeros(matrix.shape(), DType::kI8), Zeros({matrix.dim(0), groups})};
  for (int64_t first = 0; first < matrix.dim(0) && columns > 0; first += band) {
    const Range rows[] = {{first, first + band}};
    const Tensor weights = internal::InGroups(Cast(StopGradient(Slice(matrix, rows)), DType::kF32), groups);
    const Tensor scales = Max(Abs(weights), -1, {.keep_dims = true}) / 127;
    // A scale that is subnormal may have been rounded far down.
    const Tensor codes = internal::Fused([&] { return Cast(Clip(Round(weights / scales), -127, 127), DType::kI8); });
    result.codes = UpdateSlice(std::move(result.codes), rows, internal::OutOfGroups(codes, columns));
    result.scales = UpdateSlice(std::move(result.scales), rows, Squeeze(scales, -1));
  }
  return result;
}

Tensor Dequantize(const Tensor& codes, const Tensor& scales) {
  internal::PublicCall call("Dequantize", codes, scales);
  call.Check(internal::CheckCodes(codes, scales));
  if (call.failed()) return call.error();
  const Tensor groups = internal::InGroups(codes, scales.dim(-1));
  return internal::OutOfGroups(internal::Fused([&] { return Cast(groups, DType::kF32) * Unsqueeze(scales, -1); }),
                               codes.dim(-1));
}

Tensor QuantizedLinear(const Tensor& x, const Tensor& codes, const Tensor& scales, const Tensor& bias) {
  internal::PublicCall call("QuantizedLinear", x, codes, scales);
  call.Allow(bias);
  call.Check(internal::CheckFloating(x));
  if (codes.rank() != 2 || x.rank() == 0 || x.dim(-1) != codes.dim(1))
    call.Refuse("cannot multiply ", x, " by the codes ", codes);
  if (bias.defined() && bias.shape() != Shape(codes.dim(0)))
    call.Refuse("the codes ", codes, " need a bias of [", codes.dim(0), "], but got ", bias);
  if (call.failed()) return call.error();
  const Shape leading = x.shape().First(x.rank() - 1);
  const Tensor rows = Reshape(internal::Widen(x), {leading.Product(), x.dim(-1)});
  Tensor y = rows.dtype() == DType::kF32
                 ? OpCall(ops::kQuantizedProduct, rows, codes, scales).Set(attr::kTransposed, false).Run()
                 : Linear(rows, Cast(Dequantize(codes, scales), rows.dtype()));
  if (bias.defined()) y = std::move(y) + bias;
  return Reshape(Cast(y, x.dtype()), leading.Then(codes.dim(0)));
}

}  // namespace spool
