// GraphFunction: a graph that can be called, registered with a context, and be the attribute of an op.
#pragma once

#include <spool/abstract/context.h>
#include <spool/abstract/function.h>
#include <spool/graph/passes.h>
#include <spool/ir/graph.h>

#include <absl/status/statusor.h>

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace spool {
namespace internal {
class Program;
}  // namespace internal

class DeviceContext;

// Called directly, with all its tensors on one device, it runs compiled. Otherwise its ops run one by one, so under a
// transform it can be differentiated, batched and traced.
class GraphFunction final : public AbstractFunction {
 public:
  static constexpr Kind kKind{"GraphFunction"};
  static bool classof(const AbstractFunction* function) { return &function->kind() == &kKind; }

  // `graph` must be sound: MakeFunction checks that. Without `passes`, it is never compiled.
  GraphFunction(std::string name, Graph graph, std::optional<PassOptions> passes);
  ~GraphFunction() override;

  const Graph& graph() const { return graph_; }
  // The graph that runs when it is compiled, for looking at. It is that of the device where it first ran.
  absl::StatusOr<Graph> CompiledGraph() const;
  bool draws() const override { return draws_; }
  bool uses_resources() const { return !resources_.empty(); }

 private:
  void Run(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;
  void RunNodes(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const;
  void NoteDevice(Device device);
  // Null unless there is one that has the inputs and all of the graph.
  DeviceContext* OnlyDevice(absl::Span<const Tensor> inputs) const;
  // Null, with `failure` set, if it cannot be built.
  const internal::Program* Compiled(DeviceContext& device, Tensor& failure) const;

  Graph graph_;
  std::optional<PassOptions> passes_;
  bool draws_ = false;
  // Those that the graph's constants, variables and nodes are tied to.
  std::vector<Device> devices_;
  // The attributes of its nodes that are resources.
  std::vector<Attribute> resources_;
  mutable std::mutex mutex_;
  mutable std::vector<std::pair<Device, std::unique_ptr<internal::Program>>> programs_;
};

// Finalises `graph` into a function, which is compiled on its first call.
absl::StatusOr<std::shared_ptr<const GraphFunction>> MakeFunction(std::string name, Graph graph,
                                                                  const PassOptions& passes = {});

// Whether Compile and graph functions compile. If not, they run op by op, which is easier to debug. It starts as true,
// unless the environment has SPOOL_COMPILE=0.
bool CompileEnabled();
void SetCompileEnabled(bool enabled);

namespace internal {

FunctionPtr Interpreted(std::string name, Graph graph);

// Null if `value` is anything else.
const GraphFunction* GraphFunctionIn(const AttrValue& value);

using Specs = PooledVector<TensorSpec>;

Specs SpecsOf(const Graph& graph, const std::vector<ValueId>& ids);

// Runs the nodes in the current context, and frees each value after its last use. It stops at the first error, which
// it returns and which all the outputs carry. Otherwise the result is undefined.
Tensor Replay(const Graph& graph, absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs);

// The context below all of this thread's transforms.
AbstractContext& BaseContext();

// Whether a call with `inputs` here can run compiled.
bool CompilesHere(absl::Span<const Tensor> inputs);

}  // namespace internal
}  // namespace spool
