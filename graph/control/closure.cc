#include <spool/graph/control/closure.h>
#include <spool/graph/control/higher_order.h>
#include <spool/graph/tracing_context.h>
#include <spool/ir/node_operation.h>

#include <algorithm>

namespace spool::internal {

Specs Closures::Add(FlatFunction f, absl::Span<const Tensor> inputs, const Specs& specs) {
  const size_t first_capture = captures_.size();
  Specs results;
  FlagLog flags;
  const auto noting_results = [&](absl::Span<Tensor> arguments) {
    const FlagLog::Scope logging(flags);
    TensorList outputs = f(arguments);
    results = SpecsOf(outputs);
    return outputs;
  };
  Graph graph = TraceFlat(call_, noting_results, specs, {.captures = &captures_, .arguments = inputs});
  functions_.push_back({std::move(graph), specs.size(), first_capture, std::move(flags)});
  FindVariables(functions_.back().graph);
  return results;
}

void Closures::FindVariables(const Graph& graph) {
  for (const GraphNode& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (!IsVariable(graph.values[input])) continue;
      const Variable variable = Variable::FromCell(graph.values[input].constant);
      const auto same = [&](const Variable& other) { return other.SharesCellWith(variable); };
      if (std::ranges::any_of(written_, same)) continue;
      std::erase_if(read_, same);
      (node.writes_variables() ? written_ : read_).push_back(variable);
    }
  }
}

FunctionPtr Closures::Pure(size_t position, const char* name) const {
  const Traced& traced = functions_[position];
  const Specs own = SpecsOf(traced.graph, traced.graph.inputs);
  Specs specs;
  for (const Variable& variable : written_) specs.push_back(variable.spec());
  specs.insert(specs.end(), own.begin(), own.begin() + static_cast<int64_t>(traced.num_arguments));
  for (const Variable& variable : read_) specs.push_back(variable.spec());
  for (const Tensor& capture : captures_) specs.push_back(capture.spec());

  return TraceFunction(call_, name, specs, [&](absl::Span<Tensor> inputs) {
    const Parts parts(inputs, {written_.size(), traced.num_arguments, read_.size()});
    Tracer& tracer = cast<TracingContext>(&CurrentContext())->tracer();
    for (size_t i = 0; i < written_.size(); ++i) tracer.Bind(written_[i], parts[0][i]);
    for (size_t i = 0; i < read_.size(); ++i) tracer.Bind(read_[i], parts[2][i]);
    TensorList results(traced.graph.outputs.size());
    const auto captures = parts[3].subspan(traced.first_capture, own.size() - traced.num_arguments);
    TensorList arguments = Joined({parts[1], captures});
    call_.Allow(Replay(traced.graph, absl::MakeSpan(arguments), absl::MakeSpan(results)));
    return Joined({TensorList(written_.begin(), written_.end()), results});
  });
}

TensorList Closures::Inputs(absl::Span<const Tensor> arguments) const {
  return Joined(
      {TensorList(written_.begin(), written_.end()), arguments, TensorList(read_.begin(), read_.end()), captures_});
}

TensorList Closures::Commit(absl::Span<const Tensor> outputs) const {
  for (const Tensor& output : outputs) call_.Require(output);
  if (!call_.failed() && !written_.empty()) {
    OpCall assign(ops::kAssignVariables);
    for (size_t i = 0; i < written_.size(); ++i) assign.Add(written_[i].cell()).Add(outputs[i]);
    call_.Require(assign.Run());
  }
  const absl::Span<const Tensor> results = outputs.subspan(written_.size());
  return call_.failed() ? TensorList(results.size(), call_.error()) : Joined({results});
}

}  // namespace spool::internal
