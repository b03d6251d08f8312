// Folds the bias and the activation that follow a matrix product or a convolution into it.
#include <spool/graph/passes.h>
#include <spool/ir/node_operation.h>
#include <spool/ops/attributes.h>
#include <spool/ops/op_list.h>

namespace spool::internal {
namespace {

class EpilogueFuser {
 public:
  explicit EpilogueFuser(Graph& graph) : graph_(graph), uses_(CountUses(graph)), makers_(graph.values.size(), kNone) {}

  void Run() {
    for (GraphNode& node : std::exchange(graph_.nodes, {})) {
      if (node.op == &ops::kAdd && !FoldBias(node, 0)) FoldBias(node, 1);
      if (IsActivation(*node.op)) FoldActivation(node);
      makers_[node.outputs[0]] = graph_.nodes.size();
      graph_.nodes.push_back(std::move(node));
    }
    std::erase_if(graph_.nodes, [](const GraphNode& node) { return node.op == nullptr; });
  }

 private:
  static constexpr size_t kNone = SIZE_MAX;

  static bool Convolves(const GraphNode& node) { return node.op == &ops::kConv || node.op == &ops::kFusedConv; }

  // The product that makes `id`, if nothing else uses its result and it has no activation yet.
  const GraphNode* ProductBehind(ValueId id) const {
    const TensorSpec& spec = graph_.values[id].spec;
    if (uses_[id] != 1 || makers_[id] == kNone || !IsFloating(spec.dtype) || IsHalf(spec.dtype)) return nullptr;
    const GraphNode& maker = graph_.nodes[makers_[id]];
    const bool multiplies = maker.op == &ops::kMatMul || maker.op == &ops::kLinear || maker.op == &ops::kFusedLinear;
    const bool fits = Convolves(maker) || (multiplies && spec.shape.size() == 2);
    return fits && maker.attr(attr::kActivation).empty() ? &maker : nullptr;
  }

  // Replaces `consumer` by the fused form of the product that makes `id`.
  void TakeOver(ValueId id, GraphNode& consumer) {
    GraphNode product = graph_.nodes[makers_[id]];
    graph_.nodes[makers_[id]].op = nullptr;
    if (product.op == &ops::kMatMul) {
      product.inputs[1] =
          graph_.AddNode({.op = &ops::kPermute, .inputs = {product.inputs[1]}, .attrs = {{&attr::kOrder, Axes{1, 0}}}})
              ->front();
    }
    if (product.op != &ops::kFusedLinear && product.op != &ops::kFusedConv) {
      product.attrs.emplace_back(&attr::kActivation, std::string());
    }
    product.op = Convolves(product) ? &ops::kFusedConv : &ops::kFusedLinear;
    product.outputs = consumer.outputs;
    consumer = std::move(product);
  }

  bool FoldBias(GraphNode& add, int side) {
    const ValueId sum = add.inputs[side];
    const ValueId bias = add.inputs[1 - side];
    const GraphNode* product = ProductBehind(sum);
    if (product == nullptr || product->inputs.size() != 2) return false;
    const Shape& shape = graph_.values[sum].spec.shape;
    if (graph_.values[bias].spec.shape != Shape::Filled(shape.size() - 1, 1).With(0, shape[1])) return false;
    TakeOver(sum, add);
    add.inputs.push_back(bias);
    return true;
  }

  void FoldActivation(GraphNode& node) {
    if (ProductBehind(node.inputs[0]) == nullptr) return;
    const std::string name = node.op->name;
    TakeOver(node.inputs[0], node);
    for (Attribute& attribute : node.attrs) {
      if (attribute.key == &attr::kActivation) attribute.value = name;
    }
  }

  Graph& graph_;
  // Both by value, for those that the graph had at the start.
  std::vector<int> uses_;
  std::vector<size_t> makers_;
};

}  // namespace

void FuseEpilogues(Graph& graph) { EpilogueFuser(graph).Run(); }

}  // namespace spool::internal
