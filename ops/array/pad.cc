#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/rearrange.h>
#include <spool/ops/shape_rules.h>
#include <spool/ops/slice.h>

#include <algorithm>

namespace spool {
namespace {

bool CanPad(int64_t size, PadWidth width, PadMode mode) {
  constexpr int64_t kMost = int64_t{1} << 56;
  const auto [least, most] = std::minmax(width.before, width.after);
  if (least < -kMost || most > kMost) return false;
  const int64_t kept = size + std::min<int64_t>(width.before, 0) + std::min<int64_t>(width.after, 0);
  switch (mode) {
    case PadMode::kConstant: return kept >= 0;
    case PadMode::kCircular: return kept >= 0 && most <= kept;
    case PadMode::kReflect: return size + least + most >= 0 && (most < size || most == 0);
    case PadMode::kReplicate: return size + least + most >= 0 && (size > 0 || most == 0);
  }
  return false;
}

Tensor PadAxis(const Tensor& x, int64_t axis, PadWidth width, PadMode mode, const Tensor& value) {
  const int64_t size = x.dim(axis);
  if (mode == PadMode::kReflect || mode == PadMode::kReplicate) {
    const int64_t last = size - 1;
    const int64_t first = -width.before;
    const int64_t end = size + width.after;
    const auto margin = [&](int64_t start, int64_t stop) {
      const Tensor position = Arange(start, stop);
      return Take(x, mode == PadMode::kReflect ? last - Abs(last - Abs(position)) : Clip(position, 0, last), axis);
    };
    const Tensor inside = Slice(x, axis, std::clamp<int64_t>(first, 0, size), std::clamp<int64_t>(end, 0, size));
    return Concat({margin(first, std::min<int64_t>(end, 0)), inside, margin(std::max(first, size), end)}, axis);
  }
  const int64_t before = std::max<int64_t>(width.before, 0);
  const int64_t after = std::max<int64_t>(width.after, 0);
  const Tensor kept = Slice(x, axis, before - width.before, size + width.after - after);
  const auto margin = [&](int64_t start, int64_t count) {
    if (mode == PadMode::kCircular) return Slice(kept, axis, start, start + count);
    return BroadcastTo(value, x.shape().With(axis, count));
  };
  return Concat({margin(kept.dim(axis) - before, before), kept, margin(0, after)}, axis);
}

PadWidth WidthOf(const AbstractOperation& op, int axis) {
  return {op.attr(attr::kBefore)[axis], op.attr(attr::kAfter)[axis]};
}

absl::Status PadShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  using internal::Invalid;
  const Tensor& x = op.input(0);
  const int64_t mode = op.attr(attr::kMode);
  if (mode < 0 || mode > static_cast<int>(PadMode::kCircular)) return Invalid("there is no mode ", mode);
  if (op.input(1).spec() != TensorSpec{x.dtype(), {}}) return Invalid("cannot pad ", x, " with ", op.input(1));
  if (op.attr(attr::kBefore).size() != x.rank() || op.attr(attr::kAfter).size() != x.rank()) {
    return Invalid("the widths do not fit ", x);
  }
  outputs[0] = x.spec();
  for (int axis = 0; axis < x.rank(); ++axis) {
    const PadWidth width = WidthOf(op, axis);
    if (!CanPad(x.dim(axis), width, static_cast<PadMode>(mode))) {
      return Invalid("axis ", axis, " of ", x, " is too short for the widths ", width.before, " and ", width.after);
    }
    outputs[0].shape[axis] += width.before + width.after;
  }
  return absl::OkStatus();
}

void DecomposePad(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  Tensor padded = op.input(0);
  for (int axis = 0; axis < padded.rank() && !CarriesError(padded); ++axis) {
    const PadWidth width = WidthOf(op, axis);
    if (width.before == 0 && width.after == 0) continue;
    padded = PadAxis(padded, axis, width, static_cast<PadMode>(op.attr(attr::kMode)), op.input(1));
  }
  outputs[0] = std::move(padded);
}

}  // namespace

// (x, the value of constant padding) -> x, padded along each axis.
constinit const OpDef ops::kPad{.name = "Pad",
                                .id = kPadId,
                                .op_class = OpClass::kFused,
                                .inputs = 2,
                                .attrs = {&attr::kBefore, &attr::kAfter, &attr::kMode},
                                .shape_rule = PadShape,
                                .decomposition = DecomposePad,
                                .for_complex = DecomposePad};

Tensor Pad(const Tensor& x, absl::Span<const PadWidth> widths, const PadOptions& options) {
  internal::PublicCall call("Pad", x);
  if (std::ssize(widths) > x.rank()) call.Refuse("got widths for ", widths.size(), " axes, but ", x, " has ", x.rank());
  if (options.mode != PadMode::kConstant && options.value.ToDouble() != 0)
    call.Refuse("only constant padding takes a value");
  if (call.failed()) return call.error();
  Dims before = Dims::Filled(x.rank() - static_cast<int>(widths.size()), 0);
  Dims after = before;
  for (const PadWidth& width : widths) {
    before.push_back(width.before);
    after.push_back(width.after);
  }
  if (before == after && before == Dims::Filled(x.rank(), 0)) return x;
  return OpCall(ops::kPad, x, Full({}, options.value, x.dtype()))
      .Set(attr::kBefore, before)
      .Set(attr::kAfter, after)
      .Set(attr::kMode, static_cast<int>(options.mode))
      .Run();
}

}  // namespace spool
