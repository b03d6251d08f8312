// Turns C++ functions, with whatever they capture, into pure graph functions for an op to hold.
#pragma once

#include <spool/abstract/flag.h>
#include <spool/graph/trace/tracer.h>

#include <vector>

namespace spool::internal {

// One or more functions that are to be held by one op. Each becomes
//
//   (state..., its own arguments..., constants...) -> (state..., its own results...)
//
// The state is the variables that any of them writes. The constants are the variables that they only read, and the
// tensors that they capture from other transforms. Every failure fails `call`.
class Closures {
 public:
  explicit Closures(PublicCall& call) : call_(call) {}

  // Traces `f`, and gives the specs of its results. The op is to get `inputs`, of which `f` takes parts with these
  // `specs`.
  Specs Add(FlatFunction f, absl::Span<const Tensor> inputs, const Specs& specs);
  Specs Add(FlatFunction f, absl::Span<const Tensor> inputs) { return Add(f, inputs, SpecsOf(inputs)); }

  // The rest is for once all are added, and none has failed.
  int64_t state_size() const { return std::ssize(written_); }
  // What the function that was added at `position` did with flags. Its writes have not been applied.
  const FlagLog& flags(size_t position) const { return functions_[position].flags; }

  // The function that was added at `position`.
  FunctionPtr Pure(size_t position, const char* name) const;
  // The op's inputs around `arguments`. This reads the variables, in the current context.
  TensorList Inputs(absl::Span<const Tensor> arguments) const;
  // Assigns the state among the op's outputs, and gives the others. If anything has failed, they carry the error.
  TensorList Commit(absl::Span<const Tensor> outputs) const;

 private:
  struct Traced {
    Graph graph;
    size_t num_arguments;
    size_t first_capture;
    FlagLog flags;
  };

  void FindVariables(const Graph& graph);

  PublicCall& call_;
  std::vector<Traced> functions_;
  std::vector<Variable> written_;
  std::vector<Variable> read_;
  TensorList captures_;
};

}  // namespace spool::internal
