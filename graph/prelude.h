// Prelude: the part of a compiled graph that follows from variables which it only reads. It runs when those change.
#pragma once

#include <spool/ir/target.h>

#include <memory>
#include <mutex>
#include <vector>

namespace spool::internal {

class Prelude {
 public:
  // Takes the nodes that only `kept` need out of `graph`, which is to get those values as inputs. Each of `variables`
  // gives the value at its place in `steady`.
  Prelude(const Target& target, Graph& graph, std::vector<ValueId> kept, absl::Span<const ValueId> steady,
          absl::Span<const Variable> variables);

  const std::vector<ValueId>& kept() const { return kept_; }

  // Gives a tensor for each of those, or else the error. Several threads may call it at once.
  Tensor Get(AbstractContext& device, absl::Span<Tensor> values) const;

 private:
  bool IsCurrent() const;

  std::vector<ValueId> kept_;
  std::vector<Variable> variables_;
  std::unique_ptr<Program> program_;
  mutable std::mutex mutex_;
  // Both are empty before the first run.
  mutable std::vector<uint64_t> versions_;
  mutable std::vector<Tensor> values_;
};

}  // namespace spool::internal
