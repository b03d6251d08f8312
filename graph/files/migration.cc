#include <spool/base/message.h>
#include <spool/graph/files/migration.h>
#include <spool/ops/attributes.h>
#include <spool/ops/network/update.h>
#include <spool/ops/op_list.h>

namespace spool::internal::graph_file {
namespace {

// Appends `update` between the reads and the assignment of `cells`, whose values come first among its inputs.
absl::Status AddUpdateOf(Graph& graph, const std::vector<ValueId>& cells, GraphNode update) {
  std::vector<ValueId> values;
  for (const ValueId cell : cells) {
    const auto read = graph.AddNode({&ops::kReadVariable, {cell}});
    SPOOL_RETURN_IF_ERROR(read.status());
    values.push_back(read->front());
  }
  update.inputs.insert(update.inputs.begin(), values.begin(), values.end());
  const auto updated = graph.AddNode(std::move(update), static_cast<int>(cells.size()));
  SPOOL_RETURN_IF_ERROR(updated.status());
  GraphNode assign{&ops::kAssignVariables, {}};
  for (size_t i = 0; i < cells.size(); ++i) assign.inputs.insert(assign.inputs.end(), {cells[i], (*updated)[i]});
  return graph.AddNode(std::move(assign)).status();
}

// It took the learning rate, the condition, and for each parameter its four variables, its gradient and its settings.
absl::Status MigrateAdam(Graph& graph, const GraphNode& old) {
  constexpr size_t kShared = 2;
  constexpr size_t kGroup = AdamInputs::kStateSize + 2;
  if (old.inputs.size() % kGroup != kShared) return Invalid("AdamUpdate cannot take ", old.inputs.size(), " inputs");
  std::vector<ValueId> cells;
  GraphNode update{.op = old.op, .inputs = {}, .attrs = old.attrs};
  for (size_t i = kShared; i < old.inputs.size(); ++i) {
    const size_t part = (i - kShared) % kGroup;
    (part < AdamInputs::kStateSize ? cells : update.inputs).push_back(old.inputs[i]);
    // A gradient had the dtype of its parameter.
    if (part != AdamInputs::kStateSize || !IsHalf(graph.values[old.inputs[i]].spec.dtype)) continue;
    const auto widened =
        graph.AddNode({.op = &ops::kCast, .inputs = {old.inputs[i]}, .attrs = {{&attr::kDType, DType::kF32}}});
    SPOOL_RETURN_IF_ERROR(widened.status());
    update.inputs.back() = widened->front();
  }
  update.inputs.insert(update.inputs.end(), old.inputs.begin(), old.inputs.begin() + kShared);
  SPOOL_RETURN_IF_ERROR(AddUpdateOf(graph, cells, std::move(update)));
  graph.nodes.back().outputs = old.outputs;
  return absl::OkStatus();
}

}  // namespace

absl::Status MigrateFromVersion1(Graph& graph) {
  for (GraphNode& node : std::exchange(graph.nodes, {})) {
    if (node.op == &ops::kAdamUpdate) {
      SPOOL_RETURN_IF_ERROR(MigrateAdam(graph, node));
    } else if (node.op == &ops::kNextKey) {
      // It gave the key that its variable had before.
      graph.nodes.push_back({&ops::kReadVariable, node.inputs, node.outputs});
      SPOOL_RETURN_IF_ERROR(AddUpdateOf(graph, node.inputs, {&ops::kNextKey, {}}));
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
  return absl::OkStatus();
}

}  // namespace spool::internal::graph_file
