// The ops that move, pick, check and order elements.
#include <spool/backends/c/c_expression.h>
#include <spool/backends/c/c_ops.h>
#include <spool/ops/attributes.h>

#include <cmath>

namespace spool::internal {
namespace {

// Opens a loop over each axis but one, whose place in the index is left for the caller.
CIndex LoopsAround(CKernel& kernel, const Shape& shape, int64_t axis) { return kernel.Loops(shape.With(axis, 1)); }

CIndex With(CIndex index, int64_t axis, std::string position) {
  index[axis] = std::move(position);
  return index;
}

// The entries of `whole` from `starts` at `steps`, of which there are as many as `shape` has.
CArray PartOf(const CArray& whole, const Shape& shape, const Dims& starts, const Dims& steps) {
  Dims strides = whole.strides;
  int64_t offset = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    offset += starts[axis] * strides[axis];
    strides[axis] *= steps[axis];
  }
  return whole.View(shape, strides, offset);
}

CArray PartAlong(const CArray& whole, const Shape& shape, int64_t axis, int64_t start, int64_t step) {
  return PartOf(whole, shape, Dims::Filled(shape.size(), 0).With(axis, start),
                Dims::Filled(shape.size(), 1).With(axis, step));
}

// Whether `a` comes strictly before `b`, of which one that is NaN does if `nan_first`.
std::string Precedes(DType dtype, bool descending, bool nan_first) {
  const char* const order = descending ? "a > b" : "a < b";
  return IsFloating(dtype) ? Text("(", order, nan_first ? " || (a != a && b == b))" : " || (a == a && b != b))")
                           : order;
}

}  // namespace

void WriteReshape(CKernel& kernel, const GraphNode&) {
  const Shape& shape = kernel.in(0).spec.shape;
  WriteCopy(kernel, kernel.in(0), kernel.out().View(shape, DenseStrides(shape), 0));
}

void WriteIota(CKernel& kernel, const GraphNode&) {
  const CIndex index = kernel.Loops(kernel.out().spec.shape);
  kernel.Line(kernel.out().At(index), " = (", CTypeOf(kernel.out().spec.dtype), ")", index[0], ";");
}

void WriteCheck(CKernel& kernel, const GraphNode& node) {
  const CIndex index = kernel.Loops(kernel.out().spec.shape);
  kernel.Line("const ", CTypeOf(kernel.out().spec.dtype), " x = ", kernel.in(0).At(index), ";");
  if (node.op != &ops::kCheckRange) {
    kernel.FailIf("x == 0");
  } else {
    if (node.attr(attr::kLow) > INT64_MIN) kernel.FailIf("x < " + CLiteral(node.attr(attr::kLow)));
    if (node.attr(attr::kHigh) < INT64_MAX) kernel.FailIf("x > " + CLiteral(node.attr(attr::kHigh)));
  }
  kernel.Line(kernel.out().At(index), " = x;");
}

void WriteFlip(CKernel& kernel, const GraphNode& node) {
  const Shape& shape = kernel.out().spec.shape;
  CArray flipped = kernel.in(0);
  for (const int64_t axis : node.attr(attr::kAxes)) flipped = PartAlong(flipped, shape, axis, shape[axis] - 1, -1);
  WriteCopy(kernel, flipped, kernel.out());
}

void WriteUnslice(CKernel& kernel, const GraphNode& node) {
  WriteZeros(kernel, kernel.out());
  WriteCopy(kernel, kernel.in(0),
            PartAlong(kernel.out(), kernel.in(0).spec.shape, node.attr(attr::kAxis), node.attr(attr::kStart),
                      node.attr(attr::kStep)));
}

// The first input of an update is in its result already.
void WriteUpdateSlice(CKernel& kernel, const GraphNode& node) {
  WriteCopy(kernel, kernel.in(1),
            PartOf(kernel.out(), kernel.in(1).spec.shape, node.attr(attr::kStarts), node.attr(attr::kSteps)));
}

void WriteConcat(CKernel& kernel, const GraphNode& node) {
  const int64_t axis = node.attr(attr::kAxis);
  int64_t start = 0;
  for (const CArray& part : kernel.inputs()) {
    WriteCopy(kernel, part, PartAlong(kernel.out(), part.spec.shape, axis, start, 1));
    start += part.spec.shape[axis];
  }
}

void WriteIndexing(CKernel& kernel, const GraphNode& node) {
  const int64_t axis = node.attr(attr::kAxis);
  const int64_t size = kernel.in(0).spec.shape[axis];
  const CIndex index = kernel.Loops(kernel.in(1).spec.shape);
  kernel.Line("long long at = ", kernel.in(1).At(index), ";");
  if (node.attr(attr::kWrap)) kernel.Line("if (at < 0) at += ", size, ";");
  kernel.FailIf(Text("at < 0 || at >= ", size));
  const CIndex indexed = With(index, axis, "(long)at");
  if (node.op == &ops::kGather) return kernel.Line(kernel.out().At(index), " = ", kernel.in(0).At(indexed), ";");
  const std::string place = kernel.out().At(indexed);
  const std::string update = kernel.in(2).At(index);
  kernel.Line(place, " = ",
              node.op == &ops::kScatter
                  ? update
                  : CExpression(kernel.definitions(), ops::kAddId, kernel.out().spec.dtype, {place, update}),
              ";");
}

// A NaN wins, and otherwise the first of the greatest or of the least.
void WriteArgExtreme(CKernel& kernel, const GraphNode& node) {
  const CArray& x = kernel.in(0);
  const int64_t axis = node.attr(attr::kAxis);
  CIndex index = LoopsAround(kernel, x.spec.shape, axis);
  const int depth = kernel.depth();
  kernel.Line("long best = 0;");
  const std::string position = kernel.Loop(x.spec.shape[axis]);
  kernel.Line("const ", CTypeOf(x.spec.dtype), " a = ", x.At(With(index, axis, position)),
              ", b = ", x.At(With(index, axis, "best")), ";");
  kernel.Line("if (", Precedes(x.spec.dtype, node.op == &ops::kArgMax, /*nan_first=*/true), ") best = ", position, ";");
  kernel.CloseTo(depth);
  if (!node.attr(attr::kKeepDims)) index.erase(index.begin() + axis);
  kernel.Line(kernel.out().At(index), " = best;");
}

// Shell's sort, which needs no more memory and no recursion. Equal elements go by their positions, and NaN is the
// greatest.
void WriteArgSort(CKernel& kernel, const GraphNode& node) {
  const CArray& x = kernel.in(0);
  const int64_t axis = node.attr(attr::kAxis);
  const int64_t size = x.spec.shape[axis];
  const bool descending = node.attr(attr::kDescending);
  const char* const type = CTypeOf(x.spec.dtype);
  const std::string precedes = kernel.definitions().Define(
      "precedes", "static inline int",
      Text("(", type, " a, ", type, " b) { return ", Precedes(x.spec.dtype, descending, descending), "; }"));
  kernel.Line("long long* const order = ", kernel.Scratch(DType::kI64, size), ";");
  const CIndex index = LoopsAround(kernel, x.spec.shape, axis);
  const int depth = kernel.depth();
  kernel.Line("for (long i = 0; i < ", size, "; ++i) order[i] = i;");
  kernel.Open("for (long gap = ", size / 2, "; gap > 0; gap = gap == 2 ? 1 : gap * 5 / 11)");
  kernel.Open("for (long i = gap; i < ", size, "; ++i)");
  kernel.Open("for (long j = i; j >= gap; j -= gap)");
  kernel.Line("const long later = (long)order[j], earlier = (long)order[j - gap];");
  kernel.Line("const ", type, " a = ", x.At(With(index, axis, "later")), ", b = ", x.At(With(index, axis, "earlier")),
              ";");
  kernel.Line("if (later < earlier ? ", precedes, "(b, a) : !", precedes, "(a, b)) break;");
  kernel.Line("order[j] = earlier;");
  kernel.Line("order[j - gap] = later;");
  kernel.CloseTo(depth);
  const std::string position = kernel.Loop(node.attr(attr::kLength));
  kernel.Line(kernel.out().At(With(index, axis, position)), " = order[", position, "];");
}

void WriteRunningTotal(CKernel& kernel, const GraphNode& node) {
  using enum ops::PrimitiveId;
  const TensorSpec& spec = kernel.out().spec;
  const int64_t axis = node.attr(attr::kAxis);
  const int id = node.op->id;
  const DType dtype = IsFloating(spec.dtype) ? DType::kF64 : spec.dtype;
  CIndex index = LoopsAround(kernel, spec.shape, axis);
  kernel.Line(CTypeOf(dtype), " total = ",
              CLiteral(id == kCumProdId        ? 1
                       : id == kLogCumSumExpId ? -HUGE_VAL
                                               : 0,
                       dtype),
              ";");
  index[axis] = kernel.Loop(spec.shape[axis]);
  if (node.attr(attr::kReverse)) index[axis] = Text("(", spec.shape[axis] - 1, " - ", index[axis], ")");
  const ScalarOp fold = id == kCumSumId       ? kAddId
                        : id == kCumProdId    ? kMulId
                        : id == kRecurrenceId ? kChainProductId
                                              : kLogAddExpId;
  kernel.Line("total = ", CExpression(kernel.definitions(), fold, dtype, {"total", kernel.in(0).At(index)}), ";");
  if (id == kRecurrenceId) kernel.Line("total += ", kernel.in(1).At(index), ";");
  kernel.Line(kernel.out().At(index), " = ", CConversion(kernel.definitions(), dtype, spec.dtype, "total"), ";");
}

}  // namespace spool::internal
