// Recorder: runs a lifted function on Reals, and shares the paths that come out the same.
#pragma once

#include <spool/backends/cpu/registers/register_program.h>
#include <spool/ir/scalar/scalar_function.h>
#include <spool/scalar/real_array.h>
#include <spool/scalar/scalar_tape.h>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <memory>
#include <mutex>
#include <optional>

namespace spool::internal {

// One way through a function, with what has been derived from it. Any thread may use it.
class RecordedPath {
 public:
  // The guards without those that repeat: an output for each, and a '0' or a '1'.
  struct Guards {
    RegisterProgram conditions;
    std::string outcomes;
  };

  RecordedPath(ScalarTrace recorded, Shapes argument_shapes, Shapes result_shapes)
      : trace(std::move(recorded)), arguments(std::move(argument_shapes)), results(std::move(result_shapes)) {}

  bool operator==(const RecordedPath& other) const {
    return trace == other.trace && arguments == other.arguments && results == other.results;
  }

  const Guards& guards() const;
  // The program that is known by `key`. If there is none, `derive` gives its graph.
  std::shared_ptr<const RegisterProgram> Derived(const std::string& key, absl::FunctionRef<ScalarGraph()> derive) const;

  const ScalarTrace trace;
  const Shapes arguments;
  const Shapes results;

 private:
  mutable std::once_flag has_guards_;
  mutable std::optional<Guards> guards_;
  // Deriving one program may need another.
  mutable std::recursive_mutex mutex_;
  mutable std::vector<std::pair<std::string, std::shared_ptr<const RegisterProgram>>> derived_;
};

using PathPtr = std::shared_ptr<const RecordedPath>;

// One call of a function.
struct ScalarRecording {
  PathPtr path;
  // One for each node.
  PooledVector<double> values;

  absl::Span<const double> arguments() const {
    return absl::MakeSpan(values).subspan(ScalarGraph::Input(0), path->trace.graph.num_inputs);
  }
};

class Recorder {
 public:
  // A function that is `transient` may refer to local variables of a function that a transform is calling.
  Recorder(std::shared_ptr<const void> function, bool transient, int cache_size)
      : function_(std::move(function)), transient_(transient), cache_size_(cache_size) {}

  bool transient() const { return transient_; }
  int cache_size() const { return cache_size_; }

  // `elements` has those of all the arguments.
  absl::StatusOr<ScalarRecording> Record(RealInvoker invoke, const Shapes& arguments,
                                         absl::Span<const double> elements);

 private:
  PathPtr Shared(PathPtr path);

  std::shared_ptr<const void> function_;
  bool transient_;
  int cache_size_;
  std::atomic<size_t> expected_nodes_ = 0;
  std::mutex mutex_;
  // The latest is first.
  std::vector<PathPtr> recent_;
};

}  // namespace spool::internal
