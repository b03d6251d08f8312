#include <spool/backends/cpu/cpu_handle.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/graph/fused_lowering.h>
#include <spool/graph/graph_function.h>
#include <spool/graph/graph_ops.h>
#include <spool/graph/memory_plan.h>
#include <spool/graph/schedule.h>
#include <spool/ir/node_operation.h>

#include <algorithm>

namespace spool::internal {
namespace {

using Source = Schedule::Storage::Source;

class Scheduler {
 public:
  Scheduler(const Graph& graph, Schedule& schedule) : graph_(graph), s_(schedule) {}

  void PlaceSources() {
    for (const GraphValue& value : graph_.values) s_.places.push_back({value.spec});
    for (size_t i = 0; i < graph_.inputs.size(); ++i) Store(graph_.inputs[i], Source::kInput, static_cast<int64_t>(i));
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      const auto* array = dyn_cast<StridedHandle>(graph_.values[id].constant.handle());
      if (array == nullptr) continue;
      Store(id, Source::kConstant, id);
      s_.places[id].strides = array->strides();
    }
  }

  void Add(const GraphNode& node) {
    if (node.op == &ops::kReadVariable) return Store(node.outputs[0], Source::kVariable, node.inputs[0]);
    if (node.writes_variables()) return;
    if (node.op->view != nullptr) return AddView(node);

    Schedule::Step step{.node = &node};
    std::vector<int> inputs(node.inputs.begin(), node.inputs.end());
    if (node.op == &ops::kFusedLoop) {
      const Graph& body = cast<GraphFunction>(node.attr(attr::kFunction).get())->graph();
      step.loop = LowerLoop(body);
      if (step.loop.has_value()) step.node = &body.nodes.back();
    } else if (const CpuKernel* kernel = FindCpuKernel(*node.op); kernel != nullptr && Binds(*kernel, node)) {
      step.kernel = kernel;
      for (int& input : inputs) input = kernel->takes_strides || IsDense(input) ? input : DenseCopy(input);
    }
    AddStep(std::move(step), inputs, node.outputs);
  }

  void KeepResults() {
    const auto keep = [&](ValueId id) {
      const int storage = s_.places[id].storage;
      if (storage >= 0 && s_.storages[storage].source == Source::kArena) s_.storages[storage].source = Source::kResult;
    };
    std::ranges::for_each(graph_.outputs, keep);
    for (const GraphNode& node : graph_.nodes) {
      if (node.writes_variables()) std::ranges::for_each(node.inputs, keep);
    }
  }

  void PlanArena(bool share_memory) {
    std::vector<size_t> last_argument(s_.storages.size());
    for (size_t i = 0; i < s_.arguments.size(); ++i) last_argument[s_.places[s_.arguments[i]].storage] = i;
    MemoryPlan plan;
    const auto for_each_in_arena = [&](size_t first, size_t count, const auto& visit) {
      for (size_t i = first; i < first + count; ++i) {
        const int index = s_.places[s_.arguments[i]].storage;
        Schedule::Storage& storage = s_.storages[index];
        if (storage.source == Source::kArena) {
          visit(storage, storage.spec.shape.Product() * SizeOf(storage.spec.dtype), last_argument[index] == i);
        }
      }
    };
    for (const Schedule::Step& step : s_.steps) {
      for_each_in_arena(step.first_argument + step.num_inputs, step.num_outputs,
                        [&](Schedule::Storage& storage, int64_t bytes, bool) { storage.where = plan.Allocate(bytes); });
      for_each_in_arena(step.first_argument, step.num_inputs + step.num_outputs,
                        [&](Schedule::Storage& storage, int64_t bytes, bool last) {
                          if (last && share_memory) plan.Free(storage.where, bytes);
                        });
    }
    s_.arena_bytes = plan.size();
  }

 private:
  void Store(int place, Source source, int64_t where = 0) {
    Schedule::Place& placed = s_.places[place];
    placed.storage = static_cast<int>(s_.storages.size());
    placed.strides = DenseStrides(placed.spec.shape);
    s_.storages.push_back({source, placed.spec, where});
  }

  bool IsDense(int place) const { return AreDense(s_.places[place].spec.shape, s_.places[place].strides); }

  // Whether the kernel can be called on the values as they are, or on dense copies of them.
  bool Binds(const CpuKernel& kernel, const GraphNode& node) const {
    const Shape& result = graph_.values[node.outputs[0]].spec.shape;
    const auto fits = [&](ValueId id) {
      const TensorSpec& spec = graph_.values[id].spec;
      return (kernel.takes_halves || !IsHalf(spec.dtype)) &&
             (kernel.takes_strides || node.op->op_class != OpClass::kElementwise || spec.shape == result);
    };
    return std::ranges::all_of(node.inputs, fits) && std::ranges::all_of(node.outputs, fits);
  }

  void AddStep(Schedule::Step step, absl::Span<const int> inputs, absl::Span<const int> outputs) {
    for (const int output : outputs) Store(output, Source::kArena);
    if (std::ranges::all_of(outputs, [&](int output) { return s_.places[output].spec.shape.Product() == 0; })) {
      for (const int output : outputs) s_.storages[s_.places[output].storage].source = Source::kResult;
      return;
    }
    step.first_argument = s_.arguments.size();
    step.num_inputs = inputs.size();
    step.num_outputs = outputs.size();
    s_.arguments.insert(s_.arguments.end(), inputs.begin(), inputs.end());
    s_.arguments.insert(s_.arguments.end(), outputs.begin(), outputs.end());
    s_.steps.push_back(std::move(step));
  }

  void AddCopy(int from, int to) { AddStep({.node = nullptr}, {from}, {to}); }

  int DenseCopy(int place) {
    const auto copy = static_cast<int>(s_.places.size());
    s_.places.push_back({s_.places[place].spec});
    AddCopy(place, copy);
    return copy;
  }

  void AddView(const GraphNode& node) {
    const Schedule::Place& viewed = s_.places[node.inputs[0]];
    Schedule::Place& view = s_.places[node.outputs[0]];
    ViewLayout layout{viewed.strides};
    if (!node.op->view(NodeOperation(graph_, node), view.spec.shape, layout)) {
      return AddCopy(node.inputs[0], node.outputs[0]);
    }
    view = {view.spec, viewed.storage, viewed.offset + layout.offset * SizeOf(view.spec.dtype), layout.strides};
  }

  const Graph& graph_;
  Schedule& s_;
};

}  // namespace

Schedule::Schedule(const Graph& graph, bool share_memory) {
  Scheduler scheduler(graph, *this);
  scheduler.PlaceSources();
  for (const GraphNode& node : graph.nodes) scheduler.Add(node);
  scheduler.KeepResults();
  scheduler.PlanArena(share_memory);
}

}  // namespace spool::internal
