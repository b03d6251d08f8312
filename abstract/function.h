// Functions as data: they can be registered by name, run like an op, and be the attribute of one.
#pragma once

#include <spool/abstract/op_def.h>

#include <absl/types/span.h>

#include <functional>
#include <string>
#include <utility>

namespace spool {

// A function from a fixed number of tensors to a fixed number of tensors.
class AbstractFunction {
 public:
  AbstractFunction(const AbstractFunction&) = delete;
  AbstractFunction& operator=(const AbstractFunction&) = delete;
  virtual ~AbstractFunction() = default;

  // Its class, for isa, cast and dyn_cast.
  const Kind& kind() const { return *kind_; }
  // What its errors call it, and what it is registered as.
  const std::string& name() const { return name_; }
  // How many tensors it takes and gives.
  int num_inputs() const { return num_inputs_; }
  int num_outputs() const { return num_outputs_; }

  // Whether it is known to draw random numbers.
  virtual bool draws() const { return false; }
  // Whether it is known to have ops that must run even if nothing uses their results.
  virtual bool has_effects() const { return false; }

  // Runs the function's ops in the current context. Errors are carried in the outputs.
  void Call(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const;
  // The same, but it may move from the inputs, and so write over those that nothing else refers to.
  void CallTaking(absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const;

 protected:
  // `kind` is the kKind of the most derived class.
  AbstractFunction(const Kind& kind, std::string name, int num_inputs, int num_outputs)
      : kind_(&kind), name_(std::move(name)), num_inputs_(num_inputs), num_outputs_(num_outputs) {}

 private:
  // Gets the declared numbers of inputs and outputs.
  virtual void Run(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const = 0;
  virtual void RunTaking(absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const { Run(inputs, outputs); }

  void CallChecked(size_t num_inputs, absl::Span<Tensor> outputs, absl::FunctionRef<void()> run) const;

  const Kind* kind_;
  std::string name_;
  int num_inputs_;
  int num_outputs_;
};

// Fills in the outputs from the inputs.
using FunctionBody = std::function<void(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs)>;

// A function that runs C++ code.
FunctionPtr MakeFunction(std::string name, int num_inputs, int num_outputs, FunctionBody body);

namespace internal {

// Whether an op draws random numbers, itself or in a function that it holds.
bool Draws(const OpDef& op, Attrs attrs);

// Whether an op must run even if nothing uses its results, for its own sake or for that of a function that it calls.
bool HasEffects(const OpDef& op, Attrs attrs);

// The RegionCall that does nothing but call.
TensorList CallRegion(const AbstractFunction& function, absl::Span<Tensor> inputs);

// The decomposition of every op with regions.
void DecomposeRegions(const AbstractOperation& op, absl::Span<Tensor> outputs);

// Regions::run for an op that only calls its `function` on its inputs.
void CallFunctionAttribute(Attrs attrs, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs, RegionCall call);

}  // namespace internal

namespace attr {
// The function that an op calls or holds.
inline constexpr Attr<FunctionPtr> kFunction("function");
}  // namespace attr

namespace ops {
// Calls the attribute `function` on its inputs.
extern const OpDef kCall;
}  // namespace ops

}  // namespace spool
