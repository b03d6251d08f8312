#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/function.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/slice.h>
#include <spool/transforms/vmap_context.h>

#include <algorithm>

namespace spool {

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
    SmallVector<const Tensor*, 4> batches;
    bool batched = false;
    for (int i = 0; i < num_inputs(); ++i) {
      const auto* handle = TrackedBy<BatchedHandle>(owner().trace(), input(i));
      batches.emplace_back(handle != nullptr ? &handle->value() : nullptr);
      batched |= handle != nullptr;
    }
    const BatchedOp batch(*this, batches, owner().size(), owner().same_draws());
    const bool draws = !owner().same_draws() && Draws(def(), attrs());
    if (!batched && !draws) return HandToParent(outputs);
    if (def().uses_variables()) {
      return Blame(
          Invalid("cannot store a value that differs for each example of a Vmap in one variable; return it from "
                  "the function, and reduce it outside"));
    }

    // Checking one example first makes errors speak of the shapes that the user sees.
    PooledVector<TensorSpec> specs(def().shape_rule != nullptr ? outputs.size() : 0);
    SPOOL_RETURN_IF_ERROR(specs.empty() ? CheckSignature(outputs.size()) : InferOutputs(absl::MakeSpan(specs)));
    if (!RunBatch(batch, specs, outputs)) return Decompose(outputs);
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
  bool RunBatch(const BatchedOp& batch, absl::Span<const TensorSpec> specs, absl::Span<Tensor> outputs) {
    const ContextScope in_parent(owner().parent());
    const OriginScope named(origin().On(device()));
    if (def().op_class == OpClass::kRandom && !batch.batched(0) && !batch.same_draws()) {
      const auto stream = static_cast<int64_t>(owner().stream());
      OpCall draw(def(), stream == 0 ? input(0) : input(0) + Constant<int64_t>({stream, 0}));
      for (int i = 1; i < num_inputs(); ++i) draw.Add(batch.Expanded(i));
      draw.SetAll(attrs()).Set(attr::kShape, Shape(batch.size()).Then(attr(attr::kShape))).Run(outputs);
      return true;
    }
    const bool elementwise = def().batching == nullptr && def().op_class == OpClass::kElementwise;
    const BatchRule rule = elementwise ? BatchElementwise : def().batching;
    if (rule != nullptr && rule(batch, outputs)) return true;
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
