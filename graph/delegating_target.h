// DelegatingTarget: the target of a device that has a compiler of its own, such as one in another process.
#pragma once

#include <spool/graph/passes.h>
#include <spool/ir/target.h>

namespace spool::internal {

class DelegatingTarget : public Target {
 public:
  // `graph` still has its variables, and writes them last. Only the custom passes have run.
  virtual std::unique_ptr<Program> Delegate(const Graph& graph, const PassOptions& options) const = 0;

  const DelegatingTarget* delegating() const final { return this; }

 protected:
  ~DelegatingTarget() = default;

 private:
  std::vector<ValueId> Fuse(Graph&, absl::Span<const ValueId>) const final { return {}; }
  std::unique_ptr<Program> Lower(Graph, bool) const final { return nullptr; }
};

}  // namespace spool::internal
