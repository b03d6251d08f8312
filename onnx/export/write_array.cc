// The ops that move, pick, check, reduce and order elements.
#include <spool/graph/graph_ops.h>
#include <spool/graph/trace/tracer.h>
#include <spool/onnx/export/writer.h>
#include <spool/onnx/format/refusal.h>
#include <spool/ops/attributes.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/slice.h>

namespace spool::internal::onnx {
namespace {

DType InputDType(const NodeCall& call) { return call.graph.values[call.node.inputs[0]].spec.dtype; }

Names WriteNothing(const NodeCall& call) { return {call.in[0]}; }

std::string Counting(Writer& write, int64_t count) {
  return write("Range", {write.Index(0), write.Index(count), write.Index(1)});
}

// The part of `x` that has `shape`, from `starts` at `steps`.
std::string SliceOf(Writer& write, const std::string& x, const Shape& shape, const Dims& starts, const Dims& steps) {
  Integers ends;
  for (int axis = 0; axis < shape.size(); ++axis) ends.push_back(starts[axis] + shape[axis] * steps[axis]);
  return write("Slice", {x, write.Vector(AsIntegers(starts)), write.Vector(ends),
                         write.Vector(AsIntegers(Axes::Iota(shape.size()))), write.Vector(AsIntegers(steps))});
}

std::pair<Dims, Dims> StartsAndSteps(const NodeCall& call) {
  const int rank = call.out_shape().size();
  return {Dims::Filled(rank, 0).With(call.attr(attr::kAxis), call.attr(attr::kStart)),
          Dims::Filled(rank, 1).With(call.attr(attr::kAxis), call.attr(attr::kStep))};
}

Names WriteSlice(const NodeCall& call) {
  const auto [starts, steps] = StartsAndSteps(call);
  return {SliceOf(call.write, call.in[0], call.out_shape(), starts, steps)};
}

// `whole`, with the last input in place of such a part.
Names WithPart(const NodeCall& call, const std::string& whole, const Dims& starts, const Dims& steps) {
  Writer& write = call.write;
  const Shape& shape = call.out_shape();
  const Shape& part = call.in_shape(call.in.size() - 1);
  if (shape.empty()) return {call.in.back()};
  const std::string places =
      SliceOf(write, write.Reshape(Counting(write, shape.Product()), shape), part, starts, steps);
  return {write.Reshape(write("ScatterElements", {write.Reshape(whole, -1), write.Reshape(places, part.Product()),
                                                  write.Reshape(call.in.back(), part.Product())}),
                        shape)};
}

Names WriteUnslice(const NodeCall& call) {
  Writer& write = call.write;
  const auto [starts, steps] = StartsAndSteps(call);
  if (call.attr(attr::kStep) != 1) {
    return WithPart(call, write("Expand", {write.Scalar(0, call.dtype), write.Vector({call.out_shape().Product()})}),
                    starts, steps);
  }
  const int64_t axis = call.attr(attr::kAxis);
  const int64_t after = call.out_shape()[axis] - call.in_shape(0)[axis] - starts[axis];
  return {write("Pad", {call.in[0], write.Vector({starts[axis], after}), "", write.Vector({axis})})};
}

Names WriteFlip(const NodeCall& call) { return {call.write.Flip(call.in[0], AsIntegers(call.attr(attr::kAxes)))}; }

Names WriteIndexing(const NodeCall& call) {
  Writer& write = call.write;
  Names in = call.in;
  const int64_t axis = call.attr(attr::kAxis);
  if (!call.attr(attr::kWrap))
    in[1] = write("Where", {write("Less", {in[1], write.Index(0)}), write.Index(call.in_shape(0)[axis]), in[1]});
  WrittenAttributes attributes = {{"axis", axis}};
  if (call.node.op == &ops::kScatterAdd) attributes.push_back({"reduction", "add"});
  return {write(call.node.op == &ops::kGather ? "GatherElements" : "ScatterElements", in, attributes)};
}

// ONNX has no assertion, but an index out of range is an error.
Names WriteCheck(const NodeCall& call) {
  Writer& write = call.write;
  const std::string x = write.Cast(call.in[0], InputDType(call), DType::kI64);
  const std::string bad = call.node.op == &ops::kCheckRange
                              ? write("Or", {write("Less", {x, write.Index(call.attr(attr::kLow))}),
                                             write("Less", {write.Index(call.attr(attr::kHigh)), x})})
                              : write("Equal", {x, write.Index(0)});
  const std::string count = write("ReduceSum", {write.Cast(bad, DType::kBool, DType::kI64)}, {{"keepdims", 0}});
  return {write("Gather", {write("Unsqueeze", {call.in[0], write.Vector({0})}), count})};
}

Names WriteReduction(const NodeCall& call) {
  Writer& write = call.write;
  const std::string x = call.dtype == DType::kI64 ? write.Cast(call.in[0], InputDType(call), call.dtype) : call.in[0];
  if (call.attr(attr::kAxes).empty()) return {x};
  return {write(std::string("Reduce") + call.node.op->name, {x, write.Vector(AsIntegers(call.attr(attr::kAxes)))},
                {{"keepdims", call.attr(attr::kKeepDims) ? 1 : 0}})};
}

Names WriteArgExtreme(const NodeCall& call) {
  return {call.write(call.node.op->name, call.in,
                     {{"axis", call.attr(attr::kAxis)}, {"keepdims", call.attr(attr::kKeepDims) ? 1 : 0}})};
}

Names WriteArgSort(const NodeCall& call) {
  return {call.write.Node("TopK", {call.in[0], call.write.Vector({call.attr(attr::kLength)})}, 2,
                          {{"axis", call.attr(attr::kAxis)}, {"largest", call.attr(attr::kDescending) ? 1 : 0}})[1]};
}

Names WriteCumSum(const NodeCall& call) {
  return {call.write("CumSum", {call.in[0], call.write.Index(call.attr(attr::kAxis))},
                     {{"reverse", call.attr(attr::kReverse) ? 1 : 0}})};
}

// Each round joins every total with the one that lies twice as far back as the last did.
Tensor RunningTotal(const NodeCall& call, Tensor factors, Tensor totals) {
  const int64_t axis = call.attr(attr::kAxis);
  const bool reverse = call.attr(attr::kReverse);
  const int64_t size = totals.dim(axis);
  for (int64_t reach = 1; reach < size; reach *= 2) {
    const auto part = [&](const Tensor& x, int64_t first, int64_t end) {
      return reverse ? Slice(x, axis, size - end, size - first) : Slice(x, axis, first, end);
    };
    const auto with_later = [&](const Tensor& x, const Tensor& later) {
      return reverse ? Concat({later, part(x, 0, reach)}, axis) : Concat({part(x, 0, reach), later}, axis);
    };
    const Tensor own = part(totals, reach, size);
    const Tensor earlier = part(totals, 0, size - reach);
    const Tensor factor = part(factors, reach, size);
    totals = with_later(totals, call.node.op == &ops::kCumProd      ? own * earlier
                                : call.node.op == &ops::kRecurrence ? ChainProduct(factor, earlier) + own
                                                                    : LogAddExp(own, earlier));
    if (call.node.op == &ops::kRecurrence)
      factors = with_later(factors, ChainProduct(factor, part(factors, 0, size - reach)));
  }
  return totals;
}

Names WriteRunningTotal(const NodeCall& call) {
  PublicCall tracing("SaveOnnx");
  const auto total = [&](absl::Span<Tensor> in) { return TensorList{RunningTotal(call, in[0], in.back())}; };
  const Graph graph = TraceFlat(tracing, total, Specs(call.in.size(), {call.dtype, call.out_shape()}));
  if (tracing.failed()) Require(tracing.error().status());
  return call.write.Inline(graph, call.in);
}

Names WritePermute(const NodeCall& call) {
  if (call.out_shape().empty()) return call.in;
  return {call.write("Transpose", call.in, {{"perm", AsIntegers(call.attr(attr::kOrder))}})};
}

Names WriteBroadcast(const NodeCall& call) {
  return {call.write("Expand", {call.in[0], call.write.Vector(AsIntegers(call.out_shape()))})};
}

constexpr NodeWriter kArrayWriters[] = {
    {&ops::kReadVariable, WriteNothing, false},
    {&ops::kStopGradient, WriteNothing, false},
    {&ops::kToDevice, WriteNothing, false},
    {&ops::kViewAsReal, WriteNothing, false},
    {&ops::kViewAsComplex, WriteNothing, false},
    {&ops::kBarrier, WriteNothing, false},
    {&ops::kCast, [](const NodeCall& c) -> Names { return {c.write.Cast(c.in[0], InputDType(c), c.dtype)}; }, false},
    {&ops::kReshape, [](const NodeCall& c) -> Names { return {c.write.Reshape(c.in[0], c.out_shape())}; }, false},
    {&ops::kIota, [](const NodeCall& c) -> Names { return {Counting(c.write, c.attr(attr::kLength))}; }, false},
    {&ops::kConcat,
     [](const NodeCall& c) -> Names {
       return {c.write("Concat", c.in, {{"axis", c.attr(attr::kAxis)}})};
     },
     false},
    {&ops::kPermute, WritePermute, false},
    {&ops::kBroadcastTo, WriteBroadcast},
    {&ops::kSlice, WriteSlice, false},
    {&ops::kUnslice, WriteUnslice},
    {&ops::kUpdateSlice,
     [](const NodeCall& c) { return WithPart(c, c.in[0], c.attr(attr::kStarts), c.attr(attr::kSteps)); }},
    {&ops::kFlip, WriteFlip, false},
    {&ops::kGather, WriteIndexing, false},
    {&ops::kScatter, WriteIndexing},
    {&ops::kScatterAdd, WriteIndexing},
    {&ops::kAssert, WriteCheck, false},
    {&ops::kCheckDivisor, WriteCheck, false},
    {&ops::kCheckRange, WriteCheck, false},
    {&ops::kCheckConverged, WriteCheck, false},
    {&ops::kSum, WriteReduction},
    {&ops::kMean, WriteReduction},
    {&ops::kMax, WriteReduction},
    {&ops::kMin, WriteReduction},
    {&ops::kArgMax, WriteArgExtreme},
    {&ops::kArgMin, WriteArgExtreme},
    {&ops::kArgSort, WriteArgSort},
    {&ops::kCumSum, WriteCumSum},
    {&ops::kCumProd, WriteRunningTotal},
    {&ops::kLogCumSumExp, WriteRunningTotal},
    {&ops::kRecurrence, WriteRunningTotal}};

}  // namespace

absl::Span<const NodeWriter> ArrayWriters() { return kArrayWriters; }

}  // namespace spool::internal::onnx
