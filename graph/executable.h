// Executable: a graph that has been optimised for one device. It handles the variables, and the device's target the
// rest.
#pragma once

#include <spool/abstract/execution/public_call.h>
#include <spool/graph/passes.h>
#include <spool/graph/prelude.h>
#include <spool/ir/target.h>

#include <memory>
#include <optional>
#include <vector>

namespace spool::internal {

// A run is one Transaction. It reads the variables, runs a program that is pure, and assigns. Several threads may run
// one at once.
class Executable {
 public:
  // `device` is the current context, and has a target. Fails `call`, and gives null, if a pass fails.
  static std::unique_ptr<Executable> Build(PublicCall& call, AbstractContext& device, const Graph& graph,
                                           const PassOptions& options);

  Executable(const AbstractContext& device, Graph optimized, const PassOptions& options);
  // For a program that runs the `whole` graph, with its variables.
  Executable(const AbstractContext& device, Graph graph, std::unique_ptr<Program> whole);

  bool IsFor(const AbstractContext& device) const {
    return device.DefaultDevice() == device_ && TargetOf(device) == target_;
  }
  // What it runs, but for the fusions of its target.
  Graph Describe() const;

  // As Program::Run. If it fails, no variable has changed.
  Tensor Run(AbstractContext& device, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const;

 private:
  using Slots = absl::Span<Tensor>;

  // A run keeps its tensors in slots: the inputs, the values of the variables and of the prelude, and the results of
  // the update and of the program. This is one use of a slot, or else of a constant.
  struct Use {
    int slot;
    Tensor constant = {};
    // The last use takes the slot's reference.
    bool last = false;

    Tensor From(Slots slots) const;
  };

  static TensorList Gather(const std::vector<Use>& uses, Slots slots);
  // `transaction` is null if the graph writes no variables.
  Tensor RunIn(Transaction* transaction, AbstractContext& device, absl::Span<Tensor> inputs,
               absl::Span<Tensor> outputs) const;
  // All that follows the program, if the graph writes variables.
  Tensor Write(AbstractContext& device, Transaction& transaction, Slots slots, absl::Span<Tensor> outputs) const;
  // Gives false if the update must run as an op.
  bool UpdateDirectly(AbstractContext& device, Transaction& transaction, Slots slots) const;
  // The program and that together, if the target can.
  std::optional<Tensor> RunInPlace(Transaction& transaction, Slots slots, absl::Span<Tensor> outputs) const;
  Tensor Update(absl::Span<Tensor> inputs, Slots slots) const;
  Tensor Commit(Transaction& transaction, absl::Span<const Tensor> values) const;
  void FindWrittenSlots();
  void FindUpdater();
  void FindLastUses();
  // Lets the target fuse `pure`, and finds the variables and the values of a prelude that it and the writes need.
  // Gives the ids of those, after the graph's inputs.
  std::vector<ValueId> FuseAndFindSources(Graph& pure, const std::vector<ValueId>& passed_on,
                                          const PassOptions& options);

  Device device_;
  const Target* target_;
  Graph graph_;
  bool fuses_elementwise_ = false;
  std::optional<Prelude> prelude_;
  std::unique_ptr<Program> program_;
  bool delegated_ = false;
  std::vector<Variable> read_;
  std::vector<Variable> written_;
  std::vector<Variable> written_by_address_;
  // The slots that are filled from `read_` before the program runs.
  std::vector<size_t> read_first_;
  // An update that cannot be undone, and whose results are only assigned. It runs after all else, and so in place.
  const GraphNode* update_ = nullptr;
  // Whom an error in the assignment names.
  Origin writer_;
  int first_result_ = 0;
  int num_slots_ = 0;
  // In the order of their turns.
  std::vector<Use> arguments_;
  std::vector<Use> outputs_;
  std::vector<Use> update_inputs_;
  std::vector<Use> assigned_;
  // For RunInPlace. Empty unless each variable that is written is read, and written once.
  std::vector<int> argument_slots_;
  std::vector<int> written_slots_;
  // Null unless each result of the update replaces its input, in the variable at that place in `written_`.
  Target::Updater updater_ = nullptr;
  std::vector<size_t> updated_;
};

}  // namespace spool::internal
