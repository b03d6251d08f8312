#include <spool/backends/cpu/conv/convolution.h>
#include <spool/backends/cpu/fusions/fusions.h>
#include <spool/ir/rewriter.h>
#include <spool/ops/attributes.h>
#include <spool/ops/op_list.h>

namespace spool::internal {
namespace {

using Node = Rewriter::Node;

// Follows the result of one convolution through the nodes that it can take in.
class FilterFolder {
 public:
  FilterFolder(Rewriter& graph, Node conv)
      : graph_(graph),
        old_{conv},
        result_(graph.spec(conv->outputs[0])),
        bias_(conv->inputs.size() > 2 ? conv->inputs[2] : kNoValue) {}

  void Run() {
    while (FoldChannelStep()) {
    }
    const auto [add, residual] = graph_.ResidualOf(last());
    if (scale_ == kNoValue && add == nullptr) return;
    if (add != nullptr) old_.push_back(add);
    GraphNode fused{&kFoldedConv, {old_[0]->inputs[0], old_[0]->inputs[1]}, {}, old_[0]->attrs};
    for (const ValueId id : {bias_, scale_, residual})
      fused.inputs.push_back(id != kNoValue ? id : graph_.AddConstant(AbsentInput()));
    if (graph_.IsUsedOnce(last()) && IsActivation(*graph_.Users(last())[0]->op)) {
      old_.push_back(graph_.Users(last())[0]);
      std::erase_if(fused.attrs, [](const Attribute& attribute) { return attribute.key == &attr::kActivation; });
      fused.attrs.emplace_back(&attr::kActivation, std::string(old_.back()->op->name));
    }
    fused.outputs = old_.back()->outputs;
    graph_.Replace(old_, std::move(fused));
  }

 private:
  ValueId last() const { return old_.back()->outputs[0]; }

  // If the convolution stays as it was, nothing uses these nodes, and they are dropped.
  ValueId OverChannels(Node before, const OpDef& op, std::vector<ValueId> inputs, std::vector<Attribute> attrs = {}) {
    const ValueId id = graph_.AddValue({result_.dtype, result_.shape[1]});
    graph_.InsertBefore(before, {&op, std::move(inputs), {id}, std::move(attrs)});
    return id;
  }

  bool FoldChannelStep() {
    if (!graph_.IsUsedOnce(last())) return false;
    const Node step = graph_.Users(last())[0];
    const bool commutes = step->op == &ops::kAdd || step->op == &ops::kMul;
    if (!commutes && (step->op != &ops::kSub || step->inputs[0] != last())) return false;
    const ValueId other = step->inputs[step->inputs[0] == last() ? 1 : 0];
    const Shape shape = graph_.spec(other).shape;
    const Shape per_channel = Shape::Filled(result_.shape.size(), 1).With(1, result_.shape[1]);
    if (shape != per_channel && shape != per_channel.From(1)) return false;

    const ValueId values = OverChannels(step, ops::kReshape, {other}, {{&attr::kShape, Shape{result_.shape[1]}}});
    if (step->op == &ops::kMul) scale_ = scale_ != kNoValue ? OverChannels(step, ops::kMul, {scale_, values}) : values;
    if (bias_ != kNoValue) {
      bias_ = OverChannels(step, *step->op, {bias_, values});
    } else if (step->op != &ops::kMul) {
      bias_ = step->op == &ops::kAdd ? values : OverChannels(step, ops::kNeg, {values});
    }
    old_.push_back(step);
    return true;
  }

  Rewriter& graph_;
  std::vector<Node> old_;
  TensorSpec result_;
  ValueId bias_;
  ValueId scale_ = kNoValue;
};

}  // namespace

void FoldIntoFilters(Graph& unfused) {
  Rewriter graph(unfused);
  for (const OpDef* op : {&ops::kConv, &ops::kFusedConv}) {
    for (const Node conv : graph.All(*op)) {
      if (conv->attr(attr::kActivation).empty() && IsNativeFloat(graph.spec(conv->outputs[0]).dtype))
        FilterFolder(graph, conv).Run();
    }
  }
  graph.Finish();
}

}  // namespace spool::internal
