#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/function.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/slice.h>
#include <spool/transforms/batching.h>
#include <spool/transforms/vmap_context.h>

#include <algorithm>

namespace spool {

using internal::BatchedHandle;

bool BatchedOp::batched(int i) const { return TrackedBy<BatchedHandle>(trace_, op_.input(i)) != nullptr; }

void BatchedOp::MarkShared(int output) const { shared_.push_back(output); }

bool BatchedOp::shared(int output) const { return std::ranges::find(shared_, output) != shared_.end(); }

const Tensor& BatchedOp::input(int i) const {
  return batched(i) ? cast<BatchedHandle>(op_.input(i).handle())->value() : op_.input(i);
}

Tensor BatchedOp::Expanded(int i) const { return BroadcastTo(input(i), Shape(size_).Then(shape(i))); }

Tensor BatchedOp::Aligned(int i, int rank) const {
  if (!batched(i) || shape(i).size() == rank) return input(i);
  return Reshape(input(i), Shape(size_).Then(Shape::Filled(rank - shape(i).size(), 1)).Then(shape(i)));
}

namespace internal {
namespace {

// The last resort, for a user's op.
void RunEachExample(const BatchedOp& op, absl::Span<const TensorSpec> specs, absl::Span<Tensor> outputs) {
  PooledVector<TensorList> results(outputs.size());
  for (int64_t example = 0; example < op.size(); ++example) {
    OpCall call(op.def());
    for (int i = 0; i < op.num_inputs(); ++i) call.Add(op.batched(i) ? Select(op.input(i), 0, example) : op.input(i));
    call.SetAll(op.attrs()).Run(outputs);
    for (size_t i = 0; i < outputs.size(); ++i) results[i].push_back(std::move(outputs[i]));
    if (CarriesError(results[0].back())) break;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = op.size() > 0 ? Stack(results[i]) : Zeros(Shape(0).Then(specs[i].shape), specs[i].dtype);
  }
}

class VmapOperation final : public DecoratorOperation {
 public:
  static constexpr Kind kKind{"VmapOperation", &DecoratorOperation::kKind};

  explicit VmapOperation(VmapContext* context) : DecoratorOperation(kKind, context) {}

  absl::Status Execute(absl::Span<Tensor> outputs) override {
    if (def().op_class == OpClass::kCall) return Decompose(outputs);
    const BatchedOp batch(*this, owner().trace(), owner().size(), owner().same_draws());
    bool batched = false;
    for (int i = 0; i < num_inputs(); ++i) batched |= batch.batched(i);
    const bool draws = !owner().same_draws() && Draws(def(), attrs());
    if (!batched && !draws) return HandToParent(outputs);
    if (def().op_class == OpClass::kState) {
      return Blame(
          Invalid("cannot store a value that differs for each example of a Vmap in one variable; return it from "
                  "the function, and reduce it outside"));
    }

    // Checking one example first makes errors speak of the shapes that the user sees.
    PooledVector<TensorSpec> specs(def().shape_rule != nullptr ? outputs.size() : 0);
    SPOOL_RETURN_IF_ERROR(specs.empty() ? CheckSignature(outputs.size()) : InferOutputs(absl::MakeSpan(specs)));
    if (!RunBatch(batch, batched, specs, outputs)) return Decompose(outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (batch.shared(static_cast<int>(i))) continue;
      const Tensor& output = outputs[i];
      const bool fits = specs.empty()
                            ? output.rank() > 0 && output.dim(0) == batch.size()
                            : output.spec() == TensorSpec{specs[i].dtype, Shape(batch.size()).Then(specs[i].shape)};
      if (!fits && !CarriesError(output)) return Blame(Invalid("the batching rule of ", def().name, " gave ", output));
      outputs[i] = owner().Wrap(std::move(outputs[i]));
    }
    return absl::OkStatus();
  }

 private:
  const VmapContext& owner() const { return *cast<VmapContext>(&context()); }

  // False if the op is to be decomposed instead.
  bool RunBatch(const BatchedOp& batch, bool batched, absl::Span<const TensorSpec> specs, absl::Span<Tensor> outputs) {
    const ContextScope in_parent(owner().parent());
    const OriginScope named({origin().function, origin().derivative, device()});
    if (!batched && def().op_class == OpClass::kRandom) {
      OpCall draw(def());
      for (int i = 0; i < num_inputs(); ++i) draw.Add(input(i));
      draw.SetAll(attrs()).Set(attr::kShape, Shape(batch.size()).Then(attr(attr::kShape))).Run(outputs);
      return true;
    }
    if (const BatchRule rule = FindBatchRule(def()); rule != nullptr && rule(batch, outputs)) return true;
    if (def().decomposition != nullptr || specs.empty()) return false;
    RunEachExample(batch, specs, outputs);
    return true;
  }
};

}  // namespace

absl::Status BatchedHandle::StrayError() const {
  return absl::FailedPreconditionError(
      left_over()
          ? "this tensor stands for one example of a Vmap that has finished. Return it from the mapped "
            "function instead of keeping it"
          : "this tensor stands for one example of a Vmap, which cannot see this op. Use it on the thread and in "
            "the context of its Vmap, and pass it to a custom op as an input instead of capturing it");
}

absl::Status BatchedHandle::CopyToHost(void*) const {
  return absl::FailedPreconditionError(
      "this tensor has a value for each example of a Vmap, so there is no one value to read. Return it from the mapped "
      "function, or choose with Where");
}

Tensor VmapContext::Wrap(Tensor batch) const {
  return CarriesError(batch) ? batch : MakeTensor<BatchedHandle>(trace_, std::move(batch));
}

OperationPtr VmapContext::CreateOperation() { return OperationPtr(new VmapOperation(this)); }

}  // namespace internal
}  // namespace spool
