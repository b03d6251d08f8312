// What the batching rules of the ops with regions share. Each batches its functions, and runs itself on those.
#pragma once

#include <spool/graph/control/higher_order.h>
#include <spool/ops/batching.h>

namespace spool::internal {

Mask BatchedInputs(const BatchedOp& op);

// The inputs of `op`, with the batch axis added to those that `mask` says have it.
TensorList InputsOf(const BatchedOp& op, const Mask& mask);
TensorList InputsOf(const BatchedOp& op);

// `function` for inputs that have the batch as their first axis where `inputs` says so. `outputs` comes in with the
// results that must have it too, and goes out with all that do. Functions that start from the same key draw different
// numbers if their `branch` differs.
FunctionPtr BatchFunction(PublicCall& call, const BatchedOp& op, const FunctionPtr& function, const Mask& inputs,
                          Mask& outputs, int branch = 0);

// The same for the body of a loop, whose first `carried` results are its next first inputs. That may add to `inputs`.
FunctionPtr BatchBody(PublicCall& call, const BatchedOp& op, const FunctionPtr& body, size_t carried, Mask& inputs,
                      Mask& outputs);

// Which results of `function` are the input at their own position, which is not batched and is the key of a generator,
// after any number of draws. The examples go on sharing such a key, however many draws each of them makes.
Mask SharedKeys(const FunctionPtr& function, const Mask& batched_inputs);

// For `active` [batch], a where it holds and b elsewhere.
Tensor ChooseExamples(const Tensor& active, const Tensor& a, const Tensor& b);

// Gives the examples that are not active the inputs of one that is, so that they cannot fail, hang or make a NaN unless
// that one does. No derivative passes through those copies.
TensorList WithActiveInputs(const Tensor& active, TensorSpan inputs, const Mask& batched);

// Ends a batching rule: `results` have the batch axis where `batched` says so.
bool SetOutputs(const BatchedOp& op, TensorSpan results, const Mask& batched, absl::Span<Tensor> outputs);

}  // namespace spool::internal
