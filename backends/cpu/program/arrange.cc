#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/program/arrange.h>
#include <spool/backends/cpu/program/place_handle.h>
#include <spool/ir/kernel_description.h>
#include <spool/ir/node_operation.h>
#include <spool/ops/attributes.h>
#include <spool/ops/op_list.h>

#include <algorithm>
#include <deque>

namespace spool::internal {
namespace {

class Arranger {
 public:
  Arranger(Graph& graph, absl::Span<const Dims> input_strides)
      : graph_(graph), last_copies_(graph.values.size(), {kNoValue, 0}) {
    for (const GraphValue& value : graph.values) {
      const auto* array = dyn_cast<StridedHandle>(value.constant.handle());
      strides_.push_back(array != nullptr ? array->strides() : DenseStrides(value.spec.shape));
    }
    for (size_t i = 0; i < input_strides.size(); ++i) strides_[graph.inputs[i]] = input_strides[i];
  }

  std::vector<Dims> Run() && {
    for (GraphNode& node : std::exchange(graph_.nodes, {})) {
      const CpuKernel* kernel = BoundKernel(graph_, node);
      if (node.op->view != nullptr) {
        ViewLayout view{strides_[node.inputs[0]]};
        if (node.op->view(NodeOperation(graph_, node), SpecOf(node.outputs[0]).shape, view))
          strides_[node.outputs[0]] = view.strides;
      } else if (const std::optional<KernelDescription> loop = Describe(node)) {
        ArrangeLoop(node, *loop);
      } else if (kernel != nullptr) {
        AddCall(std::move(node), *kernel);
        continue;
      }
      graph_.nodes.push_back(std::move(node));
    }
    return std::move(strides_);
  }

 private:
  // The inputs of a node, as rules take them.
  struct Inputs {
    std::deque<PlaceHandle> handles;
    std::vector<const StridedHandle*> arrays;
  };

  TensorSpec SpecOf(ValueId id) const { return graph_.values[id].spec; }

  Inputs InputsOf(const GraphNode& node) const {
    Inputs inputs;
    for (const ValueId id : node.inputs)
      inputs.arrays.push_back(&inputs.handles.emplace_back(SpecOf(id), strides_[id]));
    return inputs;
  }

  ValueId AddValue(const TensorSpec& spec, const Dims& strides) {
    strides_.push_back(strides);
    return graph_.AddValue({spec});
  }
  void AddCopy(ValueId from, ValueId to, const Origin& origin) {
    graph_.nodes.push_back({&ops::kCast, {from}, {to}, {{&attr::kDType, SpecOf(to).dtype}}, origin});
  }

  // Kernels that follow each other share a copy. Keeping one for longer could raise the peak of memory.
  ValueId CopyOf(ValueId id, const TensorSpec& spec, const Dims& strides, const Origin& origin) {
    constexpr size_t kNear = 4;
    auto& [copy, time] = last_copies_[id];
    if (copy == kNoValue || graph_.nodes.size() > time + kNear || SpecOf(copy) != spec || strides_[copy] != strides) {
      copy = AddValue(spec, strides);
      AddCopy(id, copy, origin);
    }
    time = graph_.nodes.size();
    return copy;
  }

  void ArrangeLoop(const GraphNode& node, const KernelDescription& loop) {
    const Inputs inputs = InputsOf(node);
    const Dims strides =
        loop.reduction.has_value()
            ? StridesOfReduction(inputs.arrays, loop.shape, loop.reduction->axes, loop.reduction->result.shape)
            : StridesIn(loop.shape, LeadingOrder(inputs.arrays, loop.shape));
    for (const ValueId output : node.outputs) strides_[output] = strides;
  }

  void AddCall(GraphNode node, const CpuKernel& kernel) {
    const Inputs inputs = InputsOf(node);
    const Arrangement arrangement(kernel, inputs.arrays, Attrs(node.attrs), SpecOf(node.outputs[0]).shape);
    const auto taken = [&](ValueId id) {
      return TensorSpec{kernel.takes_halves ? SpecOf(id).dtype : Widened(SpecOf(id).dtype), SpecOf(id).shape};
    };
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      ValueId& input = node.inputs[i];
      if (taken(input) == SpecOf(input) && arrangement.Accepts(i, *inputs.arrays[i])) continue;
      input = CopyOf(input, taken(input), arrangement.StridesOfCopy(i, *inputs.arrays[i]), node.origin);
    }
    const std::vector<ValueId> results = node.outputs;
    for (int i = 0; i < std::ssize(results); ++i) {
      const Dims strides = strides_[results[i]] = arrangement.StridesOfResult(i, SpecOf(results[i]).shape);
      if (taken(results[i]) != SpecOf(results[i])) node.outputs[i] = AddValue(taken(results[i]), strides);
    }
    graph_.nodes.push_back(node);
    for (size_t i = 0; i < results.size(); ++i) {
      if (node.outputs[i] != results[i]) AddCopy(node.outputs[i], results[i], node.origin);
    }
  }

  Graph& graph_;
  std::vector<Dims> strides_;
  // For each value that the graph had at the start: its latest copy, and how many nodes there were at the last use of
  // that.
  std::vector<std::pair<ValueId, size_t>> last_copies_;
};

}  // namespace

const CpuKernel* BoundKernel(const Graph& graph, const GraphNode& node) {
  // A view that gets a step is one whose elements must be copied.
  static constexpr CpuKernel kCopy{.run = CastKernel, .takes_strides = true, .takes_halves = true};
  if (node.op->view != nullptr) return &kCopy;

  const CpuKernel* kernel = FindCpuKernel(NodeOperation(graph, node));
  if (kernel == nullptr || node.op->op_class != OpClass::kElementwise) return kernel;
  // A program neither broadcasts for a user's kernel, nor keeps the precision of a number beside f16 or bf16.
  const auto fits = [&](ValueId id) {
    const GraphValue& value = graph.values[id];
    return (kernel->takes_strides || value.spec.shape == graph.values[node.outputs[0]].spec.shape) &&
           !(IsHalf(value.spec.dtype) && isa<ImmediateHandle>(value.constant.handle()));
  };
  return std::ranges::all_of(node.inputs, fits) ? kernel : nullptr;
}

std::vector<Dims> Arrange(Graph& graph, absl::Span<const Dims> input_strides) {
  return Arranger(graph, input_strides).Run();
}

}  // namespace spool::internal
