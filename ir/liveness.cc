#include <spool/abstract/strided_handle.h>
#include <spool/abstract/tensors/memory_order.h>
#include <spool/ir/interpreted_function.h>
#include <spool/ir/kernel_description.h>
#include <spool/ir/liveness.h>
#include <spool/ir/node_operation.h>

#include <algorithm>

namespace spool::internal {
namespace {

// No device has more, and sums of such sizes cannot overflow.
constexpr int64_t kMaxCountedBytes = int64_t{1} << 40;

Aliasing AliasingOf(const GraphNode& node) {
  if (node.op != &ops::kFusedLoop) return node.op->aliasing;
  const std::vector<GraphNode>& body = GraphOf(node.attr(attr::kFunction)).nodes;
  return body.empty() || IsReduction(body.back()) ? Aliasing::kNone : Aliasing::kElementwise;
}

}  // namespace

Liveness::Liveness(const Graph& graph, const LivenessOptions& options) : eager_(graph.nodes.size()) {
  FindLayouts(graph, options.strides);
  for (int time = 0; time < std::ssize(graph.nodes); ++time) FindReuse(graph, time, options);
  CountBytes(graph);
}

void Liveness::FindLayouts(const Graph& graph, absl::Span<const Dims> strides) {
  values_.reserve(graph.values.size());
  for (const GraphValue& value : graph.values) {
    const auto* array = dyn_cast<StridedHandle>(value.constant.handle());
    values_.push_back({{static_cast<ValueId>(values_.size()), 0,
                        array != nullptr ? array->strides() : DenseStrides(value.spec.shape)}});
  }
  for (size_t i = 0; i < strides.size(); ++i) values_[i].layout.strides = strides[i];

  for (int time = 0; time < std::ssize(graph.nodes); ++time) {
    const GraphNode& node = graph.nodes[time];
    for (const ValueId input : node.inputs) values_[owner(input)].last_use = time;
    if (node.op->view != nullptr) {
      const Layout& viewed = layout(node.inputs[0]);
      ViewLayout view{viewed.strides};
      const TensorSpec& result = graph.values[node.outputs[0]].spec;
      if (node.op->view(NodeOperation(graph, node), result.shape, view)) {
        const int64_t byte_offset = viewed.byte_offset + view.offset * SizeOf(result.dtype);
        values_[node.outputs[0]].layout = {viewed.owner, byte_offset, view.strides};
        continue;
      }
    }
    for (const ValueId output : node.outputs) {
      Value& value = values_[output];
      value.last_use = time;
      if (node.op->uses_variables()) continue;
      const TensorSpec& spec = graph.values[output].spec;
      value.bytes = std::min(spec.shape.Product() * SizeOf(spec.dtype), kMaxCountedBytes);
      value.shared = false;
    }
  }
  for (const ValueId output : graph.outputs) values_[owner(output)].last_use = static_cast<int>(graph.nodes.size());
}

void Liveness::FindReuse(const Graph& graph, int time, const LivenessOptions& options) {
  const GraphNode& node = graph.nodes[time];
  if (IsView(node.outputs[0])) return;
  const Aliasing aliasing = options.in_place ? AliasingOf(node) : Aliasing::kNone;
  bool eager = options.runs_eagerly && options.runs_eagerly(node);

  for (const ValueId input : node.inputs) ++values_[owner(input)].readers;
  // Whether `input` is all of its owner's memory, in the order of `output`, and nothing needs that afterwards.
  const auto is_spare = [&](ValueId input, ValueId output, int64_t readers) {
    const TensorSpec& spec = graph.values[input].spec;
    const GraphValue& whole = graph.values[owner(input)];
    return last_use(input) == time && values_[owner(input)].readers == readers && !whole.constant.defined() &&
           spec == graph.values[output].spec && spec.shape.Product() == whole.spec.shape.Product() &&
           LieAlike(spec.shape, layout(input).strides, layout(output).strides);
  };
  if (aliasing == Aliasing::kUpdate) {
    for (size_t i = 0; i < std::min(node.inputs.size(), node.outputs.size()); ++i) {
      if (!is_spare(node.inputs[i], node.outputs[i], 1)) continue;
      values_[node.outputs[i]].reused = owner(node.inputs[i]);
      values_[node.outputs[i]].bytes = bytes(node.inputs[i]);
      eager |= values_[owner(node.inputs[i])].shared;
    }
  } else if (aliasing == Aliasing::kElementwise && !eager) {
    for (const ValueId input : node.inputs) {
      if (values_[owner(input)].shared || !is_spare(input, node.outputs.back(), std::ranges::count(node.inputs, input)))
        continue;
      values_[node.outputs.back()].reused = owner(input);
      break;
    }
  }
  for (const ValueId input : node.inputs) values_[owner(input)].readers = 0;

  eager_[time] = eager;
  if (!eager) return;
  for (const ValueId input : node.inputs) values_[owner(input)].shared = true;
  for (const ValueId output : node.outputs) values_[output].shared = true;
}

void Liveness::CountBytes(const Graph& graph) {
  std::vector<int64_t> freed_after(graph.nodes.size() + 1);
  int64_t live = 0;
  for (size_t time = 0; time < graph.nodes.size(); ++time) {
    for (const ValueId output : graph.nodes[time].outputs) {
      if (IsView(output)) continue;
      freed_after[last_use(output)] += bytes(output);
      if (reused(output) != kNoValue) {
        freed_after[time] -= bytes(output);
      } else {
        live += bytes(output);
      }
    }
    live_bytes_.push_back(live);
    peak_bytes_ = std::max(peak_bytes_, live);
    live -= freed_after[time];
  }
}

}  // namespace spool::internal
