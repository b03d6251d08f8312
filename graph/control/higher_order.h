// What the ops that hold a traced function share. Each is differentiated or batched by doing that to its function.
#pragma once

#include <spool/abstract/op_call.h>
#include <spool/gradients/step.h>
#include <spool/graph/graph_function.h>
#include <spool/graph/trace/tracer.h>
#include <spool/transforms/batching.h>

#include <initializer_list>

namespace spool::internal {

using TensorSpan = absl::Span<const Tensor>;
// One entry for each tensor of a list.
using Mask = PooledVector<bool>;

// A list cut into parts of the given sizes, and one more for the rest.
class Parts {
 public:
  Parts(TensorSpan whole, std::initializer_list<size_t> sizes);
  TensorSpan operator[](size_t i) const { return parts_[i]; }

 private:
  PooledVector<TensorSpan> parts_;
};

TensorList Joined(std::initializer_list<TensorSpan> lists);
// Those of `tensors` whose entry in `mask`, counted from `first`, is set.
TensorList GatherByMask(TensorSpan tensors, const Mask& mask, size_t first = 0);
// The reverse: moves `picked` to their places in `tensors`, from `first` to `last`, and gives those left over.
TensorSpan ScatterByMask(TensorSpan picked, const Mask& mask, size_t first, size_t last, absl::Span<Tensor> tensors);

TensorList InputsOf(const AbstractOperation& op);
TensorList InputsOf(const Step& step);
TensorList InputsOf(const BatchedOp& op);
TensorList CotangentsOf(const Step& step);
Mask NeedsOf(const Step& step);
Mask BatchedInputs(const BatchedOp& op);

// For shape rules: checks that `function` is traced, and takes `inputs`, and describes its results.
absl::Status ResultsOf(const FunctionPtr& function, const Specs& inputs, absl::Span<TensorSpec> results);
// For a function that has passed that check.
Specs ArgumentsOf(const FunctionPtr& function);
TensorList Results(const FunctionPtr& function, TensorSpan inputs);

// `f` must capture no tracked tensor. Null if `call` fails.
FunctionPtr TraceFunction(PublicCall& call, const char* name, const Specs& inputs, FlatFunction f);

// Runs `op` for `count` results, unless `call` has failed.
TensorList RunUnlessFailed(PublicCall& call, OpCall& op, size_t count);

// Calls `function` again, and gives the cotangent of each input that is wanted, and zeros for the others.
TensorList PullThrough(const FunctionPtr& function, TensorSpan inputs, const Mask& wanted, TensorSpan cotangents,
                       const GradientRegistry* registry);

// `function` for inputs that have the batch as their first axis where `inputs` says so. `outputs` comes in with the
// results that must have it too, and goes out with all that do.
FunctionPtr BatchFunction(PublicCall& call, const BatchedOp& op, const FunctionPtr& function, const Mask& inputs,
                          Mask& outputs);

// The same for the body of a loop, whose first `carried` results are its next first inputs. That may add to `inputs`.
FunctionPtr BatchBody(PublicCall& call, const BatchedOp& op, const FunctionPtr& body, size_t carried, Mask& inputs,
                      Mask& outputs);

// The inputs of `op`, with the batch axis added to those that `mask` says have it.
TensorList InputsOf(const BatchedOp& op, const Mask& mask);

// Ends a batching rule: `results` have the batch axis where `batched` says so.
bool SetOutputs(const BatchedOp& op, TensorSpan results, const Mask& batched, absl::Span<Tensor> outputs);

}  // namespace spool::internal
