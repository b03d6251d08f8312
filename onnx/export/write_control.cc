// Branches and loops.
#include <spool/ir/control_ops.h>
#include <spool/ir/interpreted_function.h>
#include <spool/onnx/export/writer.h>
#include <spool/ops/attributes.h>

namespace spool::internal::onnx {
namespace {

// Those of its first `count` results, after `before`.
std::vector<DType> ResultDTypes(const NodeCall& call, size_t count, std::vector<DType> before = {}) {
  for (size_t i = 0; i < count; ++i) before.push_back(call.graph.values[call.node.outputs[i]].spec.dtype);
  return before;
}

Names After(Names first, absl::Span<const std::string> rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

Names WriteCond(const NodeCall& call) {
  const size_t count = call.node.outputs.size();
  const auto branch = [&](const Attr<FunctionPtr>& key) {
    return call.write.Subgraph({}, ResultDTypes(call, count), [&](const Names&) {
      return call.write.Inline(GraphOf(call.attr(key)), {call.in.begin() + 1, call.in.end()});
    });
  };
  return call.write.Node("If", {call.in[0]}, count,
                         {{"then_branch", branch(attr::kFunction)}, {"else_branch", branch(attr::kOtherwise)}});
}

// The body of a Loop takes the step and a condition before what it carries, and gives the next condition first.
Names WriteLoop(const NodeCall& call, const Names& bounds, size_t carried,
                absl::FunctionRef<Names(const Names&)> body) {
  const size_t count = call.node.outputs.size();
  return call.write.Node("Loop", After(bounds, absl::MakeSpan(call.in).first(carried)), count,
                         {{"body", call.write.Subgraph(ResultDTypes(call, carried, {DType::kI64, DType::kBool}),
                                                       ResultDTypes(call, count, {DType::kBool}), body)}});
}

Names WriteWhile(const NodeCall& call) {
  const size_t carried = call.node.outputs.size();
  const auto run = [&](const Attr<FunctionPtr>& key, const Names& state) {
    return call.write.Inline(GraphOf(call.attr(key)), After(state, absl::MakeSpan(call.in).subspan(carried)));
  };
  const auto goes_on = [&](const Names& state) { return call.write.Reshape(run(attr::kCondition, state)[0], {}); };
  return WriteLoop(call, {"", goes_on(After({}, absl::MakeSpan(call.in).first(carried)))}, carried,
                   [&](const Names& inputs) {
                     const Names next = run(attr::kFunction, {inputs.begin() + 2, inputs.end()});
                     return After({goes_on(next)}, next);
                   });
}

// ONNX's own Scan needs a sequence, and runtimes refuse an empty one.
Names WriteScan(const NodeCall& call) {
  Writer& write = call.write;
  const size_t carried = call.attr(attr::kCarried);
  const size_t first_constant = carried + call.attr(attr::kScanned);
  const int64_t length = call.attr(attr::kLength);
  const bool reverse = call.attr(attr::kDescending);
  Names results =
      WriteLoop(call, {write.Index(length), write.Scalar(1, DType::kBool)}, carried, [&](const Names& inputs) {
        const std::string at =
            write.Reshape(reverse ? write("Sub", {write.Index(length - 1), inputs[0]}) : inputs[0], {});
        Names arguments(inputs.begin() + 2, inputs.end());
        for (size_t i = carried; i < call.in.size(); ++i)
          arguments.push_back(i < first_constant ? write("Gather", {call.in[i], at}) : call.in[i]);
        return After({inputs[1]}, write.Inline(GraphOf(call.attr(attr::kFunction)), arguments));
      });
  for (size_t i = carried; i < results.size(); ++i) {
    results[i] = write.Reshape(results[i], call.out_shape(i));
    if (reverse) results[i] = write.Flip(results[i], {0});
  }
  return results;
}

constexpr NodeWriter kControlWriters[] = {
    {&ops::kCond, WriteCond, false}, {&ops::kWhile, WriteWhile, false}, {&ops::kScan, WriteScan, false}};

}  // namespace

absl::Span<const NodeWriter> ControlWriters() { return kControlWriters; }

}  // namespace spool::internal::onnx
