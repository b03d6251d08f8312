// Target: what a back end tells the compiler, and how it takes over an optimised graph.
#pragma once

#include <spool/abstract/context.h>
#include <spool/ir/graph.h>

#include <memory>
#include <optional>

namespace spool::internal {

// A graph that is ready to run on one device. Several threads may run it at once.
class Program {
 public:
  // A run of the program, and all that leads from there to the new values of some variables.
  struct Step {
    // The inputs of the step, and the values of variables. Positions among them give the program's inputs, and the
    // variables that are written.
    absl::Span<const Tensor> sources;
    absl::Span<const int> arguments;
    absl::Span<const int> written;
    // From the sources, which it may write over, and the program's results: the outputs, and then the new values.
    absl::FunctionRef<TensorList(absl::Span<Tensor> sources, absl::Span<Tensor> results)> finish;
  };

  virtual ~Program() = default;

  // `device` is the current context. The inputs are there and fit the graph, and the program may move from them. Gives
  // the error, or an undefined tensor.
  virtual Tensor Run(AbstractContext& device, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const = 0;

  // Does all of the step, and writes each variable where it lies, or writes none. Gives what Run would, or nothing if
  // it has done nothing. It is called in the variables' transaction.
  virtual std::optional<Tensor> RunInPlace(const Step&, absl::Span<Tensor> /*outputs*/) const { return std::nullopt; }
};

class DelegatingTarget;

class Target {
 public:
  // Whether a program should run `op` whole. If not, its decomposition takes its place before the passes run.
  virtual bool Supports(const AbstractOperation& op) const = 0;

  // This one, if it takes graphs as they are. Nothing below is called then.
  virtual const DelegatingTarget* delegating() const { return nullptr; }

  // Whether its products take the bias and the activation that FuseEpilogues gives them.
  virtual bool takes_epilogues() const { return true; }
  // Gets a graph without variables, and may put in nodes that only this target can run, for the work on scalars.
  virtual void Scalarize(Graph& /*graph*/) const {}
  // The same for what is left, once the maps are fused.
  virtual void ScalarizeParts(Graph& /*graph*/) const {}
  // Gets a graph without variables, before the maps are fused, and may put in nodes that only this target can run. The
  // `steady` inputs are seldom changed. Gives values that follow from those alone, and are to be kept between runs.
  virtual std::vector<ValueId> Fuse(Graph& graph, absl::Span<const ValueId> steady) const = 0;

  // Runs a checked update over the inputs that its results replace, to each of which the caller has the only reference.
  // It gives false if it has done nothing, and cannot fail otherwise.
  using Updater = bool (*)(AbstractContext& device, const GraphNode& update,
                           absl::Span<const AbstractTensorHandle* const> inputs);
  // Null if `op` must run as any other does.
  virtual Updater UpdaterFor(const OpDef& /*op*/) const { return nullptr; }

  // `graph` uses no variables. Without `share_memory`, values need not share memory.
  virtual std::unique_ptr<Program> Lower(Graph graph, bool share_memory) const = 0;

 protected:
  ~Target() = default;
};

// Null for a context that runs graphs op by op. It is defined in devices/, and a CPU's is not found through a virtual
// function, so that a program which compiles nothing links none of that.
const Target* TargetOf(const AbstractContext& context);

}  // namespace spool::internal
