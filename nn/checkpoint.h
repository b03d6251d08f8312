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
  RunPart(const std::string& name, ModuleRef module);
  RunPart(const std::string& name, const Variable& variable) : variables_{{name, variable}} {}
  RunPart(const std::string& name, const Generator& generator) : RunPart(name, generator.state()) {}

  const std::vector<NamedVariable>& variables() const { return variables_; }

 private:
  std::vector<NamedVariable> variables_;
};

//   const nn::RunState state = {{"model", net}, {"optimizer", adam}, {"generator", rng}, {"data", stream}};
using RunState = std::vector<RunPart>;

// Replaces the file in one step, once the new one is on the disk. If that fails, an older checkpoint stays whole.
//
// With `ranks`, all of them call these two, and all get the same status. Only rank 0 touches the file, so it is that
// rank's state that is saved, and that every rank gets back. The number of ranks is no part of a checkpoint.
absl::Status SaveCheckpoint(const RunState& state, const std::string& path, const Communicator& ranks = {});

// The parts must have been made as those that were saved were. If anything does not fit, nothing changes. A file that
// is not there is a NotFound error, which is the sign to start afresh.
absl::Status LoadCheckpoint(const RunState& state, const std::string& path, const Communicator& ranks = {});

}  // namespace spool::nn
