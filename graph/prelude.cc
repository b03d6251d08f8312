#include <spool/abstract/state/transaction.h>
#include <spool/graph/passes.h>
#include <spool/graph/prelude.h>
#include <spool/ir/node_operation.h>

#include <algorithm>

namespace spool::internal {
namespace {

uint64_t VersionOf(const Variable& variable) { return cast<VariableCell>(variable.cell().handle())->version(); }

}  // namespace

Prelude::Prelude(const Target& target, Graph& graph, std::vector<ValueId> kept, absl::Span<const ValueId> steady,
                 absl::Span<const Variable> variables)
    : kept_(std::move(kept)) {
  std::ranges::sort(kept_);
  kept_.erase(std::unique(kept_.begin(), kept_.end()), kept_.end());
  Graph own{.values = graph.values, .nodes = graph.nodes, .inputs = {}, .outputs = kept_};
  std::erase_if(own.nodes, [](const GraphNode& node) { return node.has_effects(); });
  Prune(own);
  const std::vector<int> uses = CountUses(own);
  for (size_t i = 0; i < steady.size(); ++i) {
    if (uses[steady[i]] == 0) continue;
    own.inputs.push_back(steady[i]);
    variables_.push_back(variables[i]);
  }
  program_ = target.Lower(std::move(own), /*share_memory=*/true);

  std::erase_if(graph.nodes, [&](const GraphNode& node) { return std::ranges::binary_search(kept_, node.outputs[0]); });
  Prune(graph);
}

bool Prelude::IsCurrent() const { return !values_.empty() && std::ranges::equal(variables_, versions_, {}, VersionOf); }

Tensor Prelude::Get(AbstractContext& device, absl::Span<Tensor> values) const {
  std::unique_lock lock(mutex_);
  if (IsCurrent()) {
    std::ranges::copy(values_, values.begin());
    return {};
  }
  // Reading a variable may wait for a writer, which may be calling this function.
  values_.clear();
  lock.unlock();
  PooledVector<uint64_t> versions;
  TensorList inputs;
  for (const Variable& variable : variables_) {
    versions.push_back(VersionOf(variable));
    if (CarriesError(inputs.emplace_back(ReadNow(variable)))) return inputs.back();
  }
  if (Tensor failure = program_->Run(device, absl::MakeSpan(inputs), values); failure.defined()) return failure;
  lock.lock();
  versions_.assign(versions.begin(), versions.end());
  values_.assign(values.begin(), values.end());
  return {};
}

}  // namespace spool::internal
