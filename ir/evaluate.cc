#include <spool/abstract/context.h>
#include <spool/abstract/error.h>
#include <spool/ir/evaluate.h>

#include <algorithm>
#include <set>

namespace spool::internal {

Tensor EvaluateValue(const Graph& graph, ValueId id, TensorList& known, absl::FunctionRef<Tensor(ValueId)> source) {
  std::set<ValueId> wanted;
  const auto want = [&](ValueId value) {
    if (!known[value].defined()) known[value] = graph.values[value].constant;
    if (!known[value].defined()) wanted.insert(value);
  };
  want(id);
  std::vector<const GraphNode*> needed;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend() && !wanted.empty(); ++node) {
    size_t made = 0;
    for (const ValueId output : node->outputs) made += wanted.erase(output);
    if (made == 0) continue;
    if (node->has_effects()) return {};
    needed.push_back(&*node);
    std::ranges::for_each(node->inputs, want);
  }
  for (const ValueId input : wanted) {
    known[input] = source(input);
    if (!known[input].defined()) return {};
  }

  const OperationPtr op = CurrentContext().CreateOperation();
  for (auto node = needed.rbegin(); node != needed.rend(); ++node) {
    const OriginScope placed((*node)->origin);
    op->Reset(*(*node)->op);
    for (const ValueId input : (*node)->inputs) op->AddInput(known[input]);
    op->SetAttrs(Attrs((*node)->attrs));
    TensorList results((*node)->outputs.size());
    if (!op->Execute(absl::MakeSpan(results)).ok() || !std::ranges::all_of(results, &Tensor::ok)) return {};
    for (size_t i = 0; i < results.size(); ++i) known[(*node)->outputs[i]] = std::move(results[i]);
  }
  return known[id];
}

}  // namespace spool::internal
