#include <spool/io/formats/stored_tensor.h>
#include <spool/onnx/export/free_batch.h>
#include <spool/onnx/format/refusal.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>

#include <algorithm>

namespace spool::internal::onnx {
namespace {

using Traced = std::array<Tensor, kTracedBatches.size()>;

bool Everywhere(const Tensor& condition) { return Required(All(condition).Item<bool>()); }

bool AreTheSame(const Tensor& a, const Tensor& b) {
  return a.handle() == b.handle() || Everywhere(a == b || (a != a && b != b));
}

struct Line {
  Tensor slope;
  Tensor offset;
};

// The values are i64 or f64. Floats must be in proportion to the batch, to within `rounding`, unless they are whole.
std::optional<Line> LineThrough(const Traced& values, double rounding) {
  const auto [least, middle, greatest] = kTracedBatches;
  const Tensor slope = FloorDiv(values[1] - values[0], middle - least);
  const Line proportion = {values[0] / least, ZerosLike(values[0])};
  for (const Line& line : {Line{slope, values[0] - slope * least}, proportion}) {
    const auto fits = [&](const Tensor& value, int64_t batch) {
      const Tensor miss = line.slope * batch + line.offset - value;
      return Everywhere(IsFloating(value.dtype()) ? IsFinite(value) && Abs(miss) <= Abs(value) * rounding : miss == 0);
    };
    if (line.slope.dtype() == values[0].dtype() && fits(values[1], middle) && fits(values[2], greatest)) return line;
  }
  return std::nullopt;
}

// Gives nothing if the values follow no rule.
std::optional<std::string> FromBatch(Writer& write, const std::string& batch, const Traced& values) {
  const DType dtype = values[0].dtype();
  const DType exact = IsFloating(dtype) ? DType::kF64 : DType::kI64;
  if (SizeOf(dtype) < 4 || IsComplex(dtype)) return std::nullopt;
  for (const bool reciprocal : {false, true}) {
    if (reciprocal && !IsFloating(dtype)) break;
    Traced wide;
    std::ranges::transform(values, wide.begin(),
                           [&](const Tensor& x) { return reciprocal ? 1 / Cast(x, exact) : Cast(x, exact); });
    const std::optional<Line> line = LineThrough(wide, dtype == DType::kF32 ? 0x1p-22 : 0x1p-51);
    if (!line.has_value()) continue;
    const std::string scaled = write("Mul", {write.Cast(batch, DType::kI64, exact), write.Constant(line->slope)});
    const std::string sum = write("Add", {scaled, write.Constant(line->offset)});
    return write.Cast(reciprocal ? write("Div", {write.Scalar(1, exact), sum}) : sum, exact, dtype);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> ConstantsForAnyBatch(absl::Span<Writer> writers, const std::string& input) {
  Writer& write = writers[0];
  const size_t count = write.constants().size();
  const size_t written = write.nodes().size();
  const auto cells_of = [](const Writer& writer) {
    std::vector<const AbstractTensorHandle*> cells;
    for (const Writer::Named& variable : writer.variables()) cells.push_back(variable.value.handle());
    return cells;
  };
  for (const Writer& other : writers) {
    if (other.constants().size() != count || cells_of(other) != cells_of(write)) return std::nullopt;
  }

  const std::string batch = write("Gather", {write("Shape", {input}), write.Index(0)});
  std::string fixed;
  std::string renamed;
  for (size_t i = 0; i < write.constants().size(); ++i) {
    const Writer::Named constant = write.constants()[i];
    Traced values;
    for (size_t j = 0; j < values.size(); ++j) {
      values[j] = ToDevice(i < count ? writers[j].constants()[i].value : constant.value, Device::Cpu());
      if (values[j].spec() != constant.value.spec()) return std::nullopt;
    }
    if (AreTheSame(values[0], values[1]) && AreTheSame(values[0], values[2])) {
      fixed += EncodeNode("Constant", {}, {constant.name}, {{"value", constant.value}});
    } else if (const std::optional<std::string> computed = FromBatch(write, batch, values)) {
      renamed += EncodeNode("Identity", {*computed}, {constant.name});
    } else {
      return std::nullopt;
    }
  }
  return fixed + write.nodes().substr(written) + renamed;
}

Shape ShapeForAnyBatch(absl::Span<const Shape> shapes) {
  Shape any = shapes[0];
  for (int axis = 0; axis < any.size(); ++axis) {
    const auto size_of = [&](const Shape& shape) { return shape[axis]; };
    if (std::cmp_equal(std::ranges::count(shapes, any[axis], size_of), shapes.size())) continue;
    any[axis] = std::ranges::equal(shapes, kTracedBatches, {}, size_of) ? -1 : -2;
  }
  return any;
}

}  // namespace spool::internal::onnx
