// Checkpoints: all that a run needs to go on, with the same bits, after it has stopped.
#pragma once

#include <spool/devices/communicator.h>
#include <spool/nn/module.h>
#include <spool/ops/random.h>

#include <string>
#include <vector>

namespace spool::nn {

// One named part of a run: a model, an optimizer, a BatchStream or any other module, a generator, or a variable.
class RunPart {
 public:
  // For the library's own use.
  struct Entry {
    // One variable, with its name in the file and its role.
    std::string name;
    Variable variable;
    internal::StateRole role = {};
  };

  // `name` comes before the names of its variables in the file.
  RunPart(const std::string& name, ModuleRef module);
  RunPart(const std::string& name, const Variable& variable) : entries_{{name, variable}} {}
  RunPart(const std::string& name, const Generator& generator)
      : entries_{{name, generator.state(), {internal::StateRole::kGenerator}}} {}

  // All that it saves, by name.
  std::vector<NamedVariable> variables() const;
  // For the library's own use.
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
};

//   const nn::RunState state = {{"model", net}, {"optimizer", adam}, {"generator", rng}, {"data", stream}};
using RunState = std::vector<RunPart>;

// Replaces the file in one step, once the new one is on the disk. If that fails, an older checkpoint stays whole. An
// optimizer's state is tied to its parameters by the names that they have among the parts, or else by their positions.
//
// With `ranks`, all of them call these two, and all get the same status. Only rank 0 touches the file. It holds that
// rank's parameters and their optimizers' state, and each rank's own generators, buffers and plain variables.
absl::Status SaveCheckpoint(const RunState& state, const std::string& path, const Communicator& ranks = {});

// The parts must have been made as those that were saved were. If anything does not fit, or is damaged, nothing
// changes. Only a file that is not there is a NotFound error, which is the sign to start afresh. An optimizer that was
// made with another learning rate than the saved one was keeps its own.
//
// On more ranks than before, the new ones share the buffers of the old. Their generators get streams of their own,
// unless the ranks shared one stream in the file, and have made theirs with one seed.
absl::Status LoadCheckpoint(const RunState& state, const std::string& path, const Communicator& ranks = {});

}  // namespace spool::nn
