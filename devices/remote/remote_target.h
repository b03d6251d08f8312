// RemoteTarget: sends a graph to a server once, to be compiled there and called by its id.
#pragma once

#include <spool/graph/delegating_target.h>

namespace spool::internal::remote {

class RemoteContext;

class RemoteTarget final : public DelegatingTarget {
 public:
  explicit RemoteTarget(const RemoteContext& context) : context_(context) {}

  bool Supports(const AbstractOperation& op) const override;
  // A graph that needs something of this process runs op by op.
  std::unique_ptr<Program> Delegate(const Graph& graph, const PassOptions& options) const override;

 private:
  const RemoteContext& context_;
};

}  // namespace spool::internal::remote
