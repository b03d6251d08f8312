// GraphFunction: a graph that can be called, registered with a context, and be the attribute of an op.
#pragma once

#include <spool/abstract/context.h>
#include <spool/graph/passes.h>
#include <spool/ir/interpreted_function.h>

#include <absl/status/statusor.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace spool {
namespace internal {
class Executable;
}  // namespace internal

// Called directly, with all its tensors on one device, it runs compiled. Otherwise its ops run one by one, so under a
// transform it can be differentiated, batched and traced. Calls that write the same variables take turns.
class GraphFunction final : public internal::InterpretedFunction {
 public:
  static constexpr Kind kKind{"GraphFunction", &InterpretedFunction::kKind};
  static bool classof(const AbstractFunction* function) { return &function->kind() == &kKind; }

  // `graph` must be sound: MakeFunction checks that.
  GraphFunction(std::string name, Graph graph, PassOptions passes);
  ~GraphFunction() override;

  using InterpretedFunction::graph;

  // The graph that runs when it is compiled, for looking at. It is that of the device where it first ran.
  absl::StatusOr<Graph> CompiledGraph() const;

 private:
  Tensor RunGraph(absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const override;

  // Null unless there is a device that compiles, and that has the inputs and all of the graph.
  AbstractContext* OnlyDevice(absl::Span<const Tensor> inputs) const;
  // Null, with `failure` set, if it cannot be built.
  const internal::Executable* CompiledFor(AbstractContext& device, Tensor& failure) const;

  PassOptions passes_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<internal::Executable>> executables_;
  // The first of those, which can be found without the lock.
  mutable std::atomic<const internal::Executable*> first_ = nullptr;
};

// Finalises `graph` into a function, which is compiled on its first call.
absl::StatusOr<std::shared_ptr<const GraphFunction>> MakeFunction(std::string name, Graph graph,
                                                                  const PassOptions& passes = {});

// Whether Compile and graph functions compile. If not, they run op by op, which is easier to debug. It starts as true,
// unless the environment has SPOOL_COMPILE=0.
bool CompileEnabled();
void SetCompileEnabled(bool enabled);

namespace internal {

// The context below all of this thread's transforms.
AbstractContext& BaseContext();

// Whether a call with `inputs` here can run compiled.
bool CompilesHere(absl::Span<const Tensor> inputs);

}  // namespace internal
}  // namespace spool
