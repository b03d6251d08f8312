#include <spool/graph/graph_function.h>
#include <spool/ops/logic.h>
#include <spool/ops/reduce.h>
#include <spool/solvers/sparse/dependence.h>
#include <spool/solvers/sparse/sparsity.h>

#include <algorithm>

namespace spool::internal {
namespace {

bool SameIndices(const GraphValue& a, const GraphValue& b) {
  if (a.spec != b.spec || a.constant.defined() != b.constant.defined()) return false;
  if (IsDifferentiable(a.spec.dtype) || a.constant.handle() == b.constant.handle()) return true;
  return All(a.constant == b.constant).Item<bool>().value_or(false);
}

bool SameAttribute(const Attribute& a, const Attribute& b) {
  if (a.key != b.key) return false;
  const InterpretedFunction* const first = TracedFunctionIn(a.value);
  const InterpretedFunction* const second = TracedFunctionIn(b.value);
  if (first != nullptr && second != nullptr) return HaveSameSparsity(first->graph(), second->graph());
  // C++ code and lifted functions are made anew for each call, and cannot be compared.
  return a.value == b.value || std::holds_alternative<FunctionPtr>(a.value) ||
         std::holds_alternative<ResourcePtr>(a.value);
}

}  // namespace

std::vector<int64_t> Sparsity::RowOfEachEntry() const {
  std::vector<int64_t> rows;
  rows.reserve(columns.size());
  for (int64_t i = 0; i < num_rows(); ++i) rows.resize(row_starts[i + 1], i);
  return rows;
}

// It is the derivative that is followed, and not the value, so every gradient rule has its say.
std::optional<Sparsity> FindSparsity(PublicCall& call, const ClosedFunction& f, std::optional<int64_t> most) {
  Specs specs = ArgumentsOf(f.function());
  specs.push_back(specs[0]);
  const FunctionPtr tangent = TraceFunction(call, "tangent", specs, [&](absl::Span<Tensor> all) {
    TensorList directions(all.size() - 1);
    directions[0] = all.back();
    return PushThrough(f.function(), all.first(directions.size()), directions, nullptr).tangent;
  });
  if (call.failed()) return std::nullopt;

  Sparsity sparsity{specs[0].shape[0]};
  IndexSets sets(sparsity.num_columns, Sparsity::kMaxEntries);
  const std::vector<IndexSets::Id> rows = DependenceOnLastInput(call, GraphOf(tangent), sets);
  for (const IndexSets::Id row : rows)
    sparsity.row_starts.push_back(sparsity.row_starts.back() + std::ssize(sets[row]));
  if (sets.overflowed() || sparsity.row_starts.back() > most.value_or(Sparsity::kMaxEntries)) {
    if (!most.has_value()) {
      call.Refuse("the derivatives are not sparse: finding them takes more than ", Sparsity::kMaxEntries,
                  " entries. A matrix product, a running total or an index that is not a constant can fill whole rows");
    }
    return std::nullopt;
  }
  if (call.failed()) return std::nullopt;
  sparsity.columns.reserve(sparsity.row_starts.back());
  for (const IndexSets::Id row : rows)
    sparsity.columns.insert(sparsity.columns.end(), sets[row].begin(), sets[row].end());
  return sparsity;
}

bool HaveSameSparsity(const Graph& a, const Graph& b) {
  const ContextScope below_transforms(BaseContext());
  const auto same_node = [](const GraphNode& one, const GraphNode& other) {
    return one.op == other.op && one.inputs == other.inputs && one.outputs == other.outputs &&
           std::ranges::equal(one.attrs, other.attrs, SameAttribute);
  };
  return a.inputs == b.inputs && a.outputs == b.outputs && std::ranges::equal(a.nodes, b.nodes, same_node) &&
         std::ranges::equal(a.values, b.values, SameIndices);
}

}  // namespace spool::internal
