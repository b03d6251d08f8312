#include <spool/ir/interpreted_function.h>
#include <spool/ir/kernel_description.h>
#include <spool/ops/attributes.h>
#include <spool/ops/op_list.h>

#include <algorithm>

namespace spool {

constinit const OpDef ops::kFusedLoop{.name = "FusedLoop",
                                      .op_class = OpClass::kFused,
                                      .inputs = {0, Arity::kAny},
                                      .outputs = OpDef::kAnyOutputs,
                                      .attrs = {&attr::kFunction},
                                      .shape_rule = internal::CalledShapes,
                                      .decomposition = internal::CallAttribute,
                                      .aliasing = Aliasing::kElementwise};

namespace internal {

bool IsMap(const Graph& graph, const GraphNode& node) {
  return node.op == &ops::kCast ||
         (IsBuiltInElementwise(*node.op) && !IsHalf(graph.values[node.inputs.back()].spec.dtype));
}

bool IsReduction(const OpDef& op) {
  return &op == &ops::kSum || &op == &ops::kMean || &op == &ops::kMax || &op == &ops::kMin;
}

std::optional<KernelDescription> Describe(const GraphNode& node) {
  if (node.op != &ops::kFusedLoop) return std::nullopt;
  const Graph& body = GraphOf(node.attr(attr::kFunction));
  if (body.nodes.size() < 2) return std::nullopt;
  const auto spec_of = [&](ValueId id) { return body.values[id].spec; };
  KernelDescription kernel{.shape = spec_of(body.nodes[0].outputs[0]).shape,
                           .num_inputs = static_cast<int>(body.inputs.size())};

  absl::Span<const GraphNode> maps = body.nodes;
  const GraphNode& last = maps.back();
  if (IsReduction(last)) {
    const DType dtype = spec_of(last.outputs[0]).dtype;
    if (body.outputs != last.outputs || IsHalf(dtype) || dtype != spec_of(last.inputs[0]).dtype) return std::nullopt;
    kernel.reduction = {last.op, last.attr(attr::kAxes), spec_of(last.outputs[0])};
    maps.remove_suffix(1);
  }

  std::vector<int> numbers(body.values.size(), -1);
  const auto define = [&](ValueId id) {
    numbers[id] = static_cast<int>(kernel.dtypes.size());
    kernel.dtypes.push_back(spec_of(id).dtype);
  };
  std::ranges::for_each(body.inputs, define);
  for (const GraphNode& map : maps) {
    if (!IsMap(body, map) || spec_of(map.outputs[0]).shape != kernel.shape) return std::nullopt;
    KernelDescription::Step& step = kernel.steps.emplace_back(KernelDescription::Step{map.op, {}});
    for (const ValueId input : map.inputs) step.operands.push_back(numbers[input]);
    if (std::ranges::min(step.operands) < 0) return std::nullopt;
    define(map.outputs[0]);
  }
  int previous = kernel.num_inputs - 1;
  for (const ValueId output : kernel.reduction.has_value() ? last.inputs : body.outputs) {
    if (numbers[output] <= previous) return std::nullopt;
    previous = kernel.outputs.emplace_back(numbers[output]);
  }
  if (previous != std::ssize(kernel.dtypes) - 1) return std::nullopt;
  return kernel;
}

}  // namespace internal
}  // namespace spool
