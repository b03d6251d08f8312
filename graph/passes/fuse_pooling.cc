// In the gradient of MaxPool(Relu(x)), applies Relu's mask before the cotangents are spread out, to the pooled values.
// Those are fewer, and the unpooled ones then need not be kept.
#include <spool/abstract/strided_handle.h>
#include <spool/graph/graph_function.h>
#include <spool/graph/passes.h>
#include <spool/ir/node_operation.h>
#include <spool/ops/attributes.h>
#include <spool/ops/op_list.h>
#include <spool/ops/slice.h>

#include <algorithm>
#include <cmath>

namespace spool::internal {
namespace {

class PoolingFuser {
 public:
  explicit PoolingFuser(Graph& graph)
      : graph_(graph), nodes_(std::exchange(graph.nodes, {})), makers_(graph.values.size()) {}

  void Run() {
    for (const GraphNode& node : nodes_) {
      for (const ValueId output : node.outputs) makers_[output] = &node;
      if (node.op != &ops::kWhere || !MaskEarlier(node)) graph_.nodes.push_back(node);
    }
  }

 private:
  const Shape& ShapeOf(ValueId id) const { return graph_.values[id].spec.shape; }
  const GraphNode* MadeBy(const OpDef& op, ValueId id) const {
    return makers_[id] != nullptr && makers_[id]->op == &op ? makers_[id] : nullptr;
  }
  ValueId BeforeReshaping(ValueId id) const {
    while (const GraphNode* reshape = MadeBy(ops::kReshape, id)) id = reshape->inputs[0];
    return id;
  }

  // Whether it is one zero, or that spread over a shape.
  bool IsZeros(ValueId id) const {
    id = BeforeReshaping(id);
    if (const GraphNode* spread = MadeBy(ops::kBroadcastTo, id)) id = BeforeReshaping(spread->inputs[0]);
    const auto* array = dyn_cast<StridedHandle>(graph_.values[id].constant.handle());
    if (array == nullptr || array->size() == 0) return false;
    if (array->size() > 1 && array->strides() != Dims::Filled(array->shape().size(), 0)) return false;
    const ContextScope plain(BaseContext());
    Tensor first = graph_.values[id].constant;
    while (first.rank() > 0) first = Select(first, 0, 0);
    const double value = first.Item<double>().value_or(1);
    return value == 0 && !std::signbit(value);
  }

  // Whether `scatter` adds to zeros at the places in each plane that `pool` chose.
  bool Unpools(const GraphNode& scatter, const GraphNode& pool) const {
    const int planes = ShapeOf(pool.inputs[0]).size() - pool.attr(attr::kKernelSize).size();
    const auto flat = [&](ValueId id) { return ShapeOf(id).First(planes).Then(ShapeOf(id).From(planes).Product()); };
    return BeforeReshaping(scatter.inputs[1]) == pool.outputs[1] && scatter.attr(attr::kAxis) == planes &&
           ShapeOf(scatter.inputs[0]) == flat(pool.inputs[0]) && ShapeOf(scatter.inputs[1]) == flat(pool.outputs[1]) &&
           ShapeOf(scatter.inputs[2]) == flat(pool.outputs[1]) && IsZeros(scatter.inputs[0]);
  }

  // Looks for Where(y != 0, the cotangent that MaxPool(y) gives y, 0).
  bool MaskEarlier(const GraphNode& where) {
    const GraphNode* mask = MadeBy(ops::kNotEqual, where.inputs[0]);
    const GraphNode* scatter = MadeBy(ops::kScatterAdd, BeforeReshaping(where.inputs[1]));
    const GraphNode* pool = scatter != nullptr ? MadeBy(ops::kMaxPool, BeforeReshaping(scatter->inputs[1])) : nullptr;
    if (mask == nullptr || pool == nullptr || mask->inputs[0] != pool->inputs[0]) return false;
    const auto is_zero = [&](ValueId id) { return ShapeOf(id).empty() && IsZeros(id); };
    const Shape unpooled = ShapeOf(pool->inputs[0]);
    if (!is_zero(mask->inputs[1]) || !is_zero(where.inputs[2]) || ShapeOf(where.inputs[1]) != unpooled ||
        !Unpools(*scatter, *pool)) {
      return false;
    }

    const auto like = [&](GraphNode node, int input, ValueId value) {
      node.inputs[input] = value;
      return node;
    };
    const auto add = [&](const GraphNode& node) { return graph_.AddNode(node)->front(); };
    const ValueId pooled =
        add({&ops::kReshape, {pool->outputs[0]}, {}, {{&attr::kShape, ShapeOf(scatter->inputs[2])}}});
    const ValueId masked = add(like(like(where, 0, add(like(*mask, 0, pooled))), 1, scatter->inputs[2]));
    const ValueId spread = add(like(*scatter, 2, masked));
    graph_.nodes.push_back({&ops::kReshape, {spread}, where.outputs, {{&attr::kShape, unpooled}}});
    return true;
  }

  Graph& graph_;
  const std::vector<GraphNode> nodes_;
  // By value, for those that the graph had at the start.
  std::vector<const GraphNode*> makers_;
};

}  // namespace

bool FusePooling(Graph& graph) {
  const size_t values = graph.values.size();
  if (std::ranges::count(graph.nodes, &ops::kMaxPool, &GraphNode::op) > 0) PoolingFuser(graph).Run();
  return graph.values.size() > values;
}

}  // namespace spool::internal
