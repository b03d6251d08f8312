#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/cast.h>
#include <spool/ops/complex/parts.h>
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

// `count` entries from `start`, at `step`, must lie within an axis of `size`.
absl::Status CheckEntriesFit(int64_t start, int64_t step, int64_t count, int64_t size) {
  const bool sane = start >= 0 && start <= size && step >= 1 && step <= std::max<int64_t>(size, 1) && count >= 0;
  if (sane && (count == 0 || (start < size && count - 1 <= (size - 1 - start) / step))) return absl::OkStatus();
  return Invalid(count, " entries from ", start, " at a step of ", step, " do not fit in an axis of size ", size);
}

absl::Status CheckSliceFits(const AbstractOperation& op, int64_t count, int64_t size) {
  return CheckEntriesFit(op.attr(attr::kStart), op.attr(attr::kStep), count, size);
}

absl::Status UpdateSliceShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& x = op.input(0);
  const Tensor& update = op.input(1);
  const Dims& starts = op.attr(attr::kStarts);
  const Dims& steps = op.attr(attr::kSteps);
  if (update.rank() != x.rank() || starts.size() != x.rank() || steps.size() != x.rank()) {
    return Invalid("the update ", update, ", the starts ", starts, " and the steps ", steps, " do not fit ", x);
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    SPOOL_RETURN_IF_ERROR(CheckEntriesFit(starts[axis], steps[axis], update.dim(axis), x.dim(axis)));
  }
  outputs[0] = x.spec();
  return internal::CheckSameDTypes(op);
}

Tensor SaveSlice(const AbstractOperation& op) {
  // The op, unlike the function, always copies.
  return OpCall(ops::kCast, internal::UpdatedPart(op.input(0), op.input(1).shape(), op.attrs()))
      .Set(attr::kDType, op.input(0).dtype())
      .Run();
}

constexpr internal::Undo kUndoUpdateSlice{SaveSlice, &ops::kUpdateSlice};

absl::Status SliceShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& x = op.input(0);
  const int64_t axis = op.attr(attr::kAxis);
  const int64_t length = op.attr(attr::kLength);
  SPOOL_RETURN_IF_ERROR(CheckAxis(x, axis));
  outputs[0] = {x.dtype(), x.shape().With(axis, length)};
  return &op.def() == &ops::kSlice ? CheckSliceFits(op, length, x.dim(axis)) : CheckSliceFits(op, x.dim(axis), length);
}

bool SliceView(const AbstractOperation& op, const Shape& result, internal::ViewLayout& layout) {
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
    SPOOL_RETURN_IF_ERROR(internal::CheckShape(outputs[0].shape));
  }
  return internal::CheckSameDTypes(op);
}

int64_t Bound(int64_t position, int64_t size) {
  return std::clamp<int64_t>(position < 0 ? position + size : position, 0, size);
}

// The entries of an axis of `size` that a range with a positive step covers.
struct Covered {
  Covered(const Range& range, int64_t size) : first(Bound(range.start, size)) {
    const int64_t span = Bound(range.stop, size) - first;
    length = span > 0 ? (span - 1) / range.step + 1 : 0;
    step = length > 1 ? range.step : 1;
  }

  int64_t first;
  int64_t length;
  int64_t step;
};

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
                                  .op_class = OpClass::kLinear,
                                  .outputs = OpDef::kAnyOutputs,
                                  .attrs = {&attr::kAxis, &attr::kSizes},
                                  .shape_rule = SplitShape,
                                  .decomposition = DecomposeSplit,
                                  .batching = internal::OneMoreAxis,
                                  .for_complex = internal::OnPairs};

constinit const OpDef ops::kSlice{.name = "Slice",
                                  .id = kSliceId,
                                  .op_class = OpClass::kLinear,
                                  .attrs = {&attr::kAxis, &attr::kStart, &attr::kStep, &attr::kLength},
                                  .shape_rule = SliceShape,
                                  .view = SliceView,
                                  .batching = internal::OneMoreAxis,
                                  .for_complex = internal::OnPairs};

// The transpose of Slice: puts its input where the slice would be taken from, with zeros around it.
constinit const OpDef ops::kUnslice{.name = "Unslice",
                                    .id = kUnsliceId,
                                    .op_class = OpClass::kLinear,
                                    .attrs = {&attr::kAxis, &attr::kStart, &attr::kStep, &attr::kLength},
                                    .shape_rule = SliceShape,
                                    .batching = internal::OneMoreAxis,
                                    .for_complex = internal::OnPairs};

// (x, update) -> x, with the update in place of the slice of its shape that `starts` and `steps` describe.
constinit const OpDef ops::kUpdateSlice{.name = "UpdateSlice",
                                        .id = kUpdateSliceId,
                                        .op_class = OpClass::kLinear,
                                        .inputs = 2,
                                        .attrs = {&attr::kStarts, &attr::kSteps},
                                        .shape_rule = UpdateSliceShape,
                                        .batching = internal::OneMoreAxis,
                                        .aliasing = Aliasing::kUpdate,
                                        .undo = &kUndoUpdateSlice,
                                        .for_complex = internal::OnPairs};
constinit const OpDef ops::kConcat{.name = "Concat",
                                   .id = kConcatId,
                                   .op_class = OpClass::kLinear,
                                   .inputs = {1, Arity::kAny},
                                   .attrs = {&attr::kAxis},
                                   .shape_rule = ConcatShape,
                                   .batching = internal::OneMoreAxis,
                                   .for_complex = internal::OnPairs};

Tensor Slice(const Tensor& x, int64_t axis, int64_t start, int64_t stop, int64_t step) {
  PublicCall call("Slice", x);
  const int along = call.Axis(x, axis);
  if (step < 1) return call.Refuse("the step must be positive, but it is ", step);
  if (call.failed()) return call.error();
  const Covered covered({start, stop, step}, x.dim(along));
  return Entries(ops::kSlice, x, along, covered.first, covered.step, covered.length);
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

Tensor UpdateSlice(Tensor x, absl::Span<const Range> ranges, const Tensor& update) {
  PublicCall call("UpdateSlice", x, update);
  if (update.dtype() != x.dtype()) {
    call.Refuse("the dtypes of ", x, " and the update ", update, " differ; Cast one of them");
  }
  if (std::ssize(ranges) > x.rank()) call.Refuse("got ranges for ", ranges.size(), " axes, but ", x, " has ", x.rank());
  Dims starts;
  Dims steps;
  Shape part;
  for (int axis = 0; axis < x.rank() && !call.failed(); ++axis) {
    const Range range = axis < std::ssize(ranges) ? ranges[axis] : Range();
    if (range.step < 1) return call.Refuse("the step must be positive, but it is ", range.step);
    const Covered covered(range, x.dim(axis));
    starts.push_back(covered.first);
    steps.push_back(covered.step);
    part.push_back(covered.length);
  }
  if (call.failed()) return call.error();
  return OpCall(ops::kUpdateSlice, std::move(x), BroadcastTo(update, part))
      .Set(attr::kStarts, starts)
      .Set(attr::kSteps, steps)
      .Run();
}

Tensor internal::UpdatedPart(Tensor x, const Shape& part, Attrs attrs) {
  for (int axis = 0; axis < part.size(); ++axis) {
    if (part[axis] == x.dim(axis)) continue;
    x = Entries(ops::kSlice, x, axis, attrs[attr::kStarts][axis], attrs[attr::kSteps][axis], part[axis]);
  }
  return x;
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
