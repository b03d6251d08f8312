// What the ops that hold a traced function share. Each is differentiated by doing that to its function.
#pragma once

#include <spool/abstract/op_call.h>
#include <spool/gradients/step.h>
#include <spool/graph/trace/tracer.h>
#include <spool/transforms/jvp.h>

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

// Moves `tensors` into a list.
TensorList Taken(absl::Span<Tensor> tensors);
// The tensors whose entry in `mask`, counted from `first`, is set.
TensorList GatherByMask(TensorSpan tensors, const Mask& mask, size_t first = 0);
// The reverse: moves `picked` to their places in `tensors`, from `first` to `last`, and gives those left over.
TensorSpan ScatterByMask(TensorSpan picked, const Mask& mask, size_t first, size_t last, absl::Span<Tensor> tensors);

TensorList InputsOf(const Step& step);
TensorList CotangentsOf(const Step& step);
Mask NeedsOf(const Step& step);

// The function in the attribute `key`, as one that is called through `call`. All three must outlive it.
inline auto Calling(const RegionCall& call, const Attrs& attrs, const Attr<FunctionPtr>& key) {
  return [&](absl::Span<Tensor> inputs) { return call(*attrs[key], inputs); };
}

TensorList Results(const FunctionPtr& function, TensorSpan inputs);

// `f` must capture no tracked tensor. Null if `call` fails.
FunctionPtr TraceFunction(PublicCall& call, const char* name, const Specs& inputs, FlatFunction f);

// Runs `op` for `count` results, unless `call` has failed.
TensorList RunUnlessFailed(PublicCall& call, OpCall& op, size_t count);

// Which results of the step have a cotangent. CotangentsOf gives them all one, so this comes first.
Mask SeededOutputs(const Step& step);
// Which inputs of `function` a derivative can reach from those of its results that are in `outputs`.
Mask ReachedInputs(const FunctionPtr& function, const Mask& outputs);
// The same over any number of steps of a loop, whose first `carried` results are its next first inputs.
Mask ReachedOverSteps(const FunctionPtr& body, size_t carried, Mask outputs);
// Leaves undefined each of `cotangents` that is not `reached`, as the tape does in plain code.
void DropUnreached(const Mask& reached, absl::Span<Tensor> cotangents);

// Calls `function` again, and gives the cotangent of each input that is wanted, and zeros for the others.
TensorList PullThrough(const FunctionPtr& function, TensorSpan inputs, const Mask& wanted, TensorSpan cotangents,
                       const GradientRegistry* registry);

// Calls `function` again, with a tangent beside each input that has one in `tangents`.
ValueAndTangent<TensorList, TensorList> PushThrough(const FunctionPtr& function, TensorSpan inputs, TensorSpan tangents,
                                                    const GradientRegistry* registry);

// `tangents`, with zeros like `values` in place of those that are undefined.
TensorList OrZeros(TensorSpan tangents, TensorSpan values);

}  // namespace spool::internal
