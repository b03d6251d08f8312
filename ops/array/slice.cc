#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/op_list.h>
#include <spool/ops/shape_rules.h>
#include <spool/ops/slice.h>

#include <algorithm>

namespace spool {
namespace {

using internal::CheckAxis;
using internal::Invalid;
using internal::PublicCall;

// `count` entries from the op's start, at its step, must lie within an axis of `size`.
absl::Status CheckRange(const AbstractOperation& op, int64_t count, int64_t size) {
  const int64_t start = op.attr(attr::kStart);
  const int64_t step = op.attr(attr::kStep);
  const bool sane = start >= 0 && start <= size && step >= 1 && step <= std::max<int64_t>(size, 1) && count >= 0;
  if (sane && (count == 0 || (start < size && count - 1 <= (size - 1 - start) / step))) return absl::OkStatus();
  return Invalid(count, " entries from ", start, " at a step of ", step, " do not fit in an axis of size ", size);
}

absl::Status SliceShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& x = op.input(0);
  const int64_t axis = op.attr(attr::kAxis);
  const int64_t length = op.attr(attr::kLength);
  SPOOL_RETURN_IF_ERROR(CheckAxis(x, axis));
  outputs[0] = {x.dtype(), x.shape().With(axis, length)};
  return &op.def() == &ops::kSlice ? CheckRange(op, length, x.dim(axis)) : CheckRange(op, x.dim(axis), length);
}

bool SliceView(const AbstractOperation& op, const Shape& result, ViewLayout& layout) {
  const int64_t axis = op.attr(attr::kAxis);
  if (result.Product() > 0) layout.offset = op.attr(attr::kStart) * layout.strides[axis];
  layout.strides[axis] *= op.attr(attr::kStep);
  return true;
}

absl::Status ConcatShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& first = op.input(0);
  const int64_t axis = op.attr(attr::kAxis);
  SPOOL_RETURN_IF_ERROR(CheckAxis(first, axis));
  outputs[0] = first.spec();
  for (int i = 1; i < op.num_inputs(); ++i) {
    const Tensor& part = op.input(i);
    if (part.shape() != first.shape().With(axis, part.dim(axis))) {
      return Invalid("cannot join ", first, " and ", part, " along axis ", axis, ": their other axes differ");
    }
    outputs[0].shape[axis] += part.dim(axis);
    SPOOL_RETURN_IF_ERROR(CheckShape(outputs[0].shape));
  }
  return internal::CheckSameDTypes(op);
}

int64_t Bound(int64_t position, int64_t size) {
  return std::clamp<int64_t>(position < 0 ? position + size : position, 0, size);
}

// Runs Slice or Unslice.
Tensor Entries(const OpDef& def, const Tensor& x, int64_t axis, int64_t start, int64_t step, int64_t length) {
  return OpCall(def, x)
      .Set(attr::kAxis, axis)
      .Set(attr::kStart, start)
      .Set(attr::kStep, step)
      .Set(attr::kLength, length)
      .Run();
}

void RequireParts(PublicCall& call, absl::Span<const Tensor> parts) {
  if (parts.empty()) call.Refuse("needs at least one tensor");
  for (const Tensor& part : parts) call.Require(part);
}

absl::Status SplitShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& x = op.input(0);
  const int64_t axis = op.attr(attr::kAxis);
  const Dims& sizes = op.attr(attr::kSizes);
  int64_t left = axis >= 0 && axis < x.rank() && !sizes.empty() ? x.dim(axis) : -1;
  for (int64_t i = 0; i < std::ssize(outputs) && left >= 0; ++i) {
    const int64_t size = internal::SizeOfPart(sizes, i);
    left = size >= 0 ? left - size : -1;
    outputs[i] = {x.dtype(), x.shape().With(axis, size)};
  }
  return left == 0 ? absl::OkStatus()
                   : internal::Invalid("the sizes ", sizes, " do not add up to axis ", axis, " of ", x);
}

void DecomposeSplit(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  for (int64_t i = 0, start = 0; i < std::ssize(outputs); ++i) {
    const int64_t size = internal::SizeOfPart(op.attr(attr::kSizes), i);
    outputs[i] = Entries(ops::kSlice, op.input(0), static_cast<int>(op.attr(attr::kAxis)), start, 1, size);
    start += size;
  }
}

}  // namespace

// Adjacent slices. As one op their gradient is one Concat, where each slice's would be as large as the whole.
constinit const OpDef ops::kSplit{.name = "Split",
                                  .id = kSplitId,
                                  .op_class = OpClass::kFused,
                                  .outputs = OpDef::kAnyOutputs,
                                  .attrs = {&attr::kAxis, &attr::kSizes},
                                  .shape_rule = SplitShape,
                                  .decomposition = DecomposeSplit};

constinit const OpDef ops::kSlice{.name = "Slice",
                                  .id = kSliceId,
                                  .op_class = OpClass::kLinear,
                                  .attrs = {&attr::kAxis, &attr::kStart, &attr::kStep, &attr::kLength},
                                  .shape_rule = SliceShape,
                                  .view = SliceView};

// The transpose of Slice: puts its input where the slice would be taken from, with zeros around it.
constinit const OpDef ops::kUnslice{.name = "Unslice",
                                    .id = kUnsliceId,
                                    .op_class = OpClass::kLinear,
                                    .attrs = {&attr::kAxis, &attr::kStart, &attr::kStep, &attr::kLength},
                                    .shape_rule = SliceShape};

constinit const OpDef ops::kConcat{.name = "Concat",
                                   .id = kConcatId,
                                   .op_class = OpClass::kLinear,
                                   .inputs = {1, Arity::kAny},
                                   .attrs = {&attr::kAxis},
                                   .shape_rule = ConcatShape};

Tensor Slice(const Tensor& x, int64_t axis, int64_t start, int64_t stop, int64_t step) {
  PublicCall call("Slice", x);
  const int along = call.Axis(x, axis);
  if (step < 1) return call.Refuse("the step must be positive, but it is ", step);
  if (call.failed()) return call.error();
  const int64_t first = Bound(start, x.dim(along));
  const int64_t span = Bound(stop, x.dim(along)) - first;
  const int64_t length = span > 0 ? (span - 1) / step + 1 : 0;
  return Entries(ops::kSlice, x, along, first, length > 1 ? step : 1, length);
}

Tensor Slice(const Tensor& x, absl::Span<const Range> ranges) {
  PublicCall call("Slice", x);
  if (std::ssize(ranges) > x.rank()) call.Refuse("got ranges for ", ranges.size(), " axes, but ", x, " has ", x.rank());
  if (call.failed()) return call.error();
  Tensor part = x;
  for (int axis = 0; axis < std::ssize(ranges); ++axis) {
    part = Slice(part, axis, ranges[axis].start, ranges[axis].stop, ranges[axis].step);
  }
  return part;
}

Tensor UpdateSlice(const Tensor& x, absl::Span<const Range> ranges, const Tensor& update) {
  PublicCall call("UpdateSlice", x, update);
  if (update.dtype() != x.dtype())
    call.Refuse("the dtypes of ", x, " and the update ", update, " differ; Cast one of them");
  if (call.failed()) return call.error();
  Tensor part = Slice(x, ranges);
  if (CarriesError(part)) return part;
  Tensor placed = BroadcastTo(update, part.shape());
  const int count = static_cast<int>(ranges.size());
  Tensor inside = Ones(part.shape().First(count).Then(Shape::Filled(x.rank() - count, 1)), DType::kBool);
  for (int axis = 0; axis < count; ++axis) {
    const int64_t step = part.dim(axis) > 1 ? ranges[axis].step : 1;
    for (Tensor* each : {&placed, &inside}) {
      *each = Entries(ops::kUnslice, *each, axis, Bound(ranges[axis].start, x.dim(axis)), step, x.dim(axis));
    }
  }
  return Where(inside, std::move(placed), x);
}

Tensor Select(const Tensor& x, int64_t axis, int64_t index) {
  PublicCall call("Select", x);
  const int along = call.Axis(x, axis);
  const int64_t size = x.dim(along);
  if (index < -size || index >= size) call.Refuse("index ", index, " is out of range for axis ", axis, " of ", x);
  if (call.failed()) return call.error();
  return Reshape(Entries(ops::kSlice, x, along, Bound(index, size), 1, 1), x.shape().Without(along));
}

void Split(const Tensor& x, absl::Span<const int64_t> sizes, int64_t axis, absl::Span<Tensor> parts) {
  PublicCall call("Split", x);
  const int along = call.Axis(x, axis);
  if (parts.size() != sizes.size()) call.Refuse("got ", sizes.size(), " sizes, but room for ", parts.size(), " parts");
  int64_t left = x.dim(along);
  for (const int64_t size : sizes) left = size >= 0 && size <= left ? left - size : -1;
  if (left != 0) call.Refuse("the sizes ", Dims(sizes), " do not add up to axis ", axis, " of ", x);
  if (call.failed()) return std::fill(parts.begin(), parts.end(), call.error());
  const Tensor whole = x;  // NOLINT(performance-unnecessary-copy-initialization): `x` may be one of `parts`.
  if (std::ssize(sizes) > 1 && std::ssize(sizes) <= kMaxRank) {
    return OpCall(ops::kSplit, whole).Set(attr::kAxis, along).Set(attr::kSizes, Dims(sizes)).Run(parts);
  }
  int64_t start = 0;
  for (size_t i = 0; i < sizes.size(); start += sizes[i++]) {
    parts[i] = Entries(ops::kSlice, whole, along, start, 1, sizes[i]);
  }
}

void Unstack(const Tensor& x, int64_t axis, absl::Span<Tensor> parts) {
  PublicCall call("Unstack", x);
  const int along = call.Axis(x, axis);
  if (x.rank() == 0 || x.dim(along) != std::ssize(parts))
    call.Refuse("axis ", axis, " of ", x, " does not have ", parts.size(), " entries");
  if (call.failed() || parts.empty()) return std::fill(parts.begin(), parts.end(), call.error());
  const Shape shape = x.shape().Without(along);
  OpCall(ops::kSplit, Tensor(x)).Set(attr::kAxis, along).Set(attr::kSizes, 1).Run(parts);
  for (Tensor& part : parts) part = Reshape(part, shape);
}

std::vector<Tensor> Unstack(const Tensor& x, int64_t axis) {
  // With bad arguments, one part carries the error.
  std::vector<Tensor> parts(axis >= -x.rank() && axis < x.rank() && !internal::IsRagged(x) ? x.dim(axis) : 1);
  Unstack(x, axis, absl::MakeSpan(parts));
  return parts;
}

std::vector<Tensor> Split(const Tensor& x, absl::Span<const int64_t> sizes, int64_t axis) {
  std::vector<Tensor> parts(sizes.size());
  Split(x, sizes, axis, absl::MakeSpan(parts));
  return parts;
}

Tensor Concat(absl::Span<const Tensor> parts, int64_t axis) {
  PublicCall call("Concat");
  RequireParts(call, parts);
  if (call.failed()) return call.error();
  const auto placeholder = [](const Tensor& part) { return part.shape() == Shape(0); };
  const Tensor* model = std::ranges::find_if_not(parts, placeholder);
  if (model == parts.end()) model = parts.begin();
  const int along = call.Axis(*model, axis);
  if (call.failed()) return call.error();
  DType dtype = DType::kBool;
  for (const Tensor& part : parts) dtype = Promote(dtype, part.dtype());
  OpCall concat(ops::kConcat);
  for (const Tensor& part : parts) {
    if (&part == model || !placeholder(part)) concat.Add(Cast(part, dtype));
  }
  return concat.Set(attr::kAxis, along).Run();
}

Tensor Stack(absl::Span<const Tensor> parts, int64_t axis) {
  PublicCall call("Stack");
  RequireParts(call, parts);
  internal::TensorList expanded;
  for (const Tensor& part : parts) {
    if (part.shape() != parts[0].shape()) call.Refuse("the shapes of ", parts[0], " and ", part, " differ");
    call.Axis(part, axis, /*added=*/1);
    if (call.failed()) break;
    expanded.push_back(Unsqueeze(part, axis));
  }
  return call.failed() ? call.error() : Concat(expanded, axis);
}

}  // namespace spool
