#include <spool/abstract/execution/deferral.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise/scalars.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/rearrange.h>
#include <spool/ops/slice.h>

#include <algorithm>
#include <cmath>

namespace spool {
namespace {

using internal::PublicCall;

absl::Status IotaShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  outputs[0] = {DType::kI64, op.attr(attr::kLength)};
  return absl::OkStatus();
}

Tensor Filled(const char* function, const Shape& shape, Number value, DType dtype) {
  const PublicCall call(function);
  return OpCall(ops::kBroadcastTo, internal::Immediate(value, dtype)).Set(attr::kShape, shape).Run();
}

Tensor FilledLike(const char* function, const Tensor& like, Number value) {
  const PublicCall call(function, like);
  return call.failed() ? call.error() : Full(like.shape(), value, like.dtype());
}

// f64 cannot tell large integers apart, and their difference may not fit in i64.
int64_t WholeSteps(Number start, Number stop, Number step) {
  int64_t from = 0;
  int64_t to = 0;
  int64_t by = 0;
  start.Store(DType::kI64, &from);
  stop.Store(DType::kI64, &to);
  step.Store(DType::kI64, &by);
  if (by < 0) std::swap(from, to);
  if (to <= from) return 0;
  return static_cast<int64_t>((static_cast<uint64_t>(to - from) - 1) / static_cast<uint64_t>(by < 0 ? -by : by) + 1);
}

// A distance that is a whole number of steps may come out just above that, by the rounding of the arguments.
int64_t FractionalSteps(double start, double stop, double step) {
  const double steps = (stop - start) / step;
  if (steps <= 0) return 0;
  const auto is_float = [](double value) { return internal::RoundedTo(DType::kF32, value) == value; };
  const double rounding = is_float(start) && is_float(stop) && is_float(step) ? 0x1p-23 : 0x1p-52;
  const double slack = std::min(4 * rounding * std::max(std::abs(start), std::abs(stop)) / std::abs(step), 0.01);
  return static_cast<int64_t>(std::max(std::ceil(steps - slack), 1.0));
}

// `values`, which run from `first` to `last`, in `dtype`.
Tensor CastRange(PublicCall& call, const Tensor& values, double first, double last, DType dtype) {
  const bool checked = values.size() > 0 && values.dtype() != dtype && dtype != DType::kBool && !CarriesError(values);
  for (const double end : {first, last}) {
    if (checked && std::abs(end) >= 1 && !internal::InRangeOf(dtype, end))
      return call.Refuse(dtype, " cannot hold ", end);
  }
  return Cast(values, dtype);
}

}  // namespace

// () -> 0, 1, ..., length - 1.
constinit const OpDef ops::kIota{
    .name = "Iota", .id = kIotaId, .inputs = 0, .attrs = {&attr::kLength}, .shape_rule = IotaShape};

Tensor internal::FromHost(DType dtype, const void* values, size_t count, const Shape* shape) {
  PublicCall call("Constant");
  const TensorSpec spec{dtype, shape != nullptr ? *shape : Shape(static_cast<int64_t>(count))};
  if (const absl::Status status = internal::CheckShape(spec.shape); !status.ok()) return call.Fail(status);
  if (spec.shape.Product() != static_cast<int64_t>(count)) {
    return call.Refuse(spec, " has ", spec.shape.Product(), " elements, but got ", count, " values");
  }
  absl::StatusOr<Tensor> copy = CurrentContext().CopyFromHost(spec, values);
  return copy.ok() ? *std::move(copy) : call.Fail(copy.status());
}

Tensor Full(const Shape& shape, Number value, DType dtype) { return Filled("Full", shape, value, dtype); }
Tensor Zeros(const Shape& shape, DType dtype) { return Filled("Zeros", shape, 0, dtype); }
Tensor Ones(const Shape& shape, DType dtype) { return Filled("Ones", shape, 1, dtype); }
Tensor FullLike(const Tensor& like, Number value) { return FilledLike("FullLike", like, value); }
Tensor ZerosLike(const Tensor& like) { return FilledLike("ZerosLike", like, 0); }
Tensor OnesLike(const Tensor& like) { return FilledLike("OnesLike", like, 1); }

Tensor Arange(int64_t count, DType dtype) {
  PublicCall call("Arange");
  return CastRange(call, OpCall(ops::kIota).Set(attr::kLength, count).Run(), 0, static_cast<double>(count) - 1, dtype);
}

Tensor Arange(Number start, Number stop, Number step, std::optional<DType> dtype) {
  PublicCall call("Arange");
  const bool whole = !IsFloating(start.dtype()) && !IsFloating(stop.dtype()) && !IsFloating(step.dtype());
  const double steps = std::ceil((stop.ToDouble() - start.ToDouble()) / step.ToDouble());
  if (!(steps < 0x1p56) || step.ToDouble() == 0) {
    return call.Refuse("cannot go from ", start.ToDouble(), " to ", stop.ToDouble(), " in steps of ", step.ToDouble());
  }
  const int64_t count =
      whole ? WholeSteps(start, stop, step) : FractionalSteps(start.ToDouble(), stop.ToDouble(), step.ToDouble());
  const DType exact = whole ? DType::kI64 : DType::kF64;
  return internal::Fused([&] {
    const Tensor values = internal::Immediate(start, exact) + Arange(count, exact) * internal::Immediate(step, exact);
    const double last = start.ToDouble() + static_cast<double>(count - 1) * step.ToDouble();
    return CastRange(call, values, start.ToDouble(), last, dtype.value_or(whole ? DType::kI64 : DType::kF32));
  });
}

Tensor Linspace(double start, double stop, int64_t count, DType dtype) {
  PublicCall call("Linspace");
  const double last = std::max(static_cast<double>(count) - 1, 1.0);
  // Dividing last keeps a whole number whole. A power of two keeps the product before that finite.
  const double unit = std::isfinite((stop - start) * last) ? 1 : 0x1p64;
  // Each half is measured from its own end, so that both ends are exact. The middle belongs to the second.
  Tensor halves[2];
  halves[0] = internal::Fused([&] {
    Tensor distance = Arange(count > 0 ? (count + 1) / 2 : count, DType::kF64) * (stop / unit - start / unit) / last;
    if (unit != 1) distance *= unit;
    if (count > 1) halves[1] = CastRange(call, stop - distance, start, stop, dtype);
    return CastRange(call, start + distance, start, start, dtype);
  });
  return count > 1 ? Concat({Slice(halves[0], 0, 0, count / 2), Flip(halves[1], 0)}) : halves[0];
}

Tensor Eye(int64_t size, DType dtype) {
  PublicCall call("Eye");
  if (size <= 1) return Reshape(Ones(size, dtype), {size, size});
  if (const absl::Status status = internal::CheckShape({size, size}); !status.ok()) return call.Fail(status);
  OpCall diagonal(ops::kUnslice, Ones(size, dtype));
  diagonal.Set(attr::kAxis, 0).Set(attr::kStart, 0).Set(attr::kStep, size + 1).Set(attr::kLength, size * size);
  return Reshape(diagonal.Run(), {size, size});
}

}  // namespace spool
