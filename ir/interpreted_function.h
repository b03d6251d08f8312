// InterpretedFunction: a graph as a function that runs its ops one by one. Ops with regions hold these.
#pragma once

#include <spool/abstract/function.h>
#include <spool/ir/graph.h>

#include <string>
#include <vector>

namespace spool::internal {

class InterpretedFunction : public AbstractFunction {
 public:
  static constexpr Kind kKind{"InterpretedFunction"};
  static bool classof(const AbstractFunction* function) { return function->kind().Is(kKind); }

  // `graph` must be sound.
  InterpretedFunction(std::string name, Graph graph, const Kind& kind = kKind);

  const Graph& graph() const { return graph_; }
  bool draws() const final { return draws_; }
  bool has_effects() const final { return has_effects_; }
  bool uses_resources() const { return !resources_.empty(); }
  // The attributes that are resources, of its nodes and of those in their functions.
  const std::vector<Attribute>& resources() const { return resources_; }

 protected:
  // The devices that the graph's constants, variables and nodes are tied to.
  const std::vector<Device>& devices() const { return devices_; }

  // The inputs fit the graph, and it may move from them. Gives the error, or an undefined tensor.
  virtual Tensor RunGraph(absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const;

 private:
  void Run(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const final;
  void RunTaking(absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const final;
  Tensor CheckInputs(absl::Span<Tensor> inputs) const;
  void NoteDevice(Device device);

  Graph graph_;
  bool draws_ = false;
  bool has_effects_ = false;
  std::vector<Device> devices_;
  std::vector<Variable> written_;
  std::vector<Attribute> resources_;
};

FunctionPtr Interpreted(std::string name, Graph graph);

// Null unless `value` is a function with a graph.
const InterpretedFunction* TracedFunctionIn(const AttrValue& value);

// For a function that is known to have a graph.
inline const Graph& GraphOf(const FunctionPtr& function) { return cast<InterpretedFunction>(function.get())->graph(); }

// Runs the nodes in the current context. It moves from the inputs, and frees each value after its last use. It stops at
// the first error, which it returns and which all the outputs carry. Otherwise the result is undefined.
Tensor Replay(const Graph& graph, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs);

using Specs = PooledVector<TensorSpec>;

Specs SpecsOf(absl::Span<const Tensor> tensors);
Specs SpecsOf(const Graph& graph, const std::vector<ValueId>& ids);

// For shape rules: checks that `function` is traced and pure, and takes `inputs`, and describes its results.
absl::Status ResultsOf(const FunctionPtr& function, const Specs& inputs, absl::Span<TensorSpec> results);

// For a function that has passed that check.
Specs ArgumentsOf(const FunctionPtr& function);

// The shape rule and the decomposition of an op that only calls its traced `function`.
absl::Status CalledShapes(const AbstractOperation& op, absl::Span<TensorSpec> outputs);
void CallAttribute(const AbstractOperation& op, absl::Span<Tensor> outputs);

}  // namespace spool::internal
