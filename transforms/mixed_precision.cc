#include <spool/abstract/op_call.h>
#include <spool/base/message.h>
#include <spool/ops/cast.h>
#include <spool/transforms/mixed_precision.h>

namespace spool {
namespace {

class MixedPrecisionOperation final : public DecoratorOperation {
 public:
  static constexpr Kind kKind{"MixedPrecisionOperation", &DecoratorOperation::kKind};

  explicit MixedPrecisionOperation(MixedPrecisionContext* context) : DecoratorOperation(kKind, context) {}

  absl::Status Execute(absl::Span<Tensor> outputs) override {
    const Precision precision = def().precision;
    if (precision == Precision::kDecomposed) return Decompose(outputs);
    if (precision == Precision::kAsGiven || num_inputs() == 0 || input(0).dtype() != DType::kF32)
      return HandToParent(outputs);
    const auto& owner = *cast<MixedPrecisionContext>(&context());
    if (!IsHalf(owner.dtype()))
      return Blame(internal::Invalid("mixed precision needs f16 or bf16, not ", owner.dtype()));
    // The shapes and dtypes are refused in the user's terms, before any is changed.
    internal::PooledVector<TensorSpec> specs(outputs.size());
    SPOOL_RETURN_IF_ERROR(InferOutputs(absl::MakeSpan(specs)));

    const ContextScope in_parent(owner.parent());
    const internal::OriginScope named(origin());
    const bool masked = precision == Precision::kMaskedProduct && num_inputs() > def().inputs.least;
    OpCall call(def());
    for (int i = 0; i < num_inputs(); ++i) {
      const bool rounded = input(i).dtype() == DType::kF32 && !(masked && i == 3);
      call.Add(rounded ? Cast(input(i), owner.dtype()) : input(i));
    }
    call.SetAll(attrs()).Run(outputs);
    for (Tensor& output : outputs) output = Cast(output, DType::kF32);
    return absl::OkStatus();
  }
};

}  // namespace

OperationPtr MixedPrecisionContext::CreateOperation() { return OperationPtr(new MixedPrecisionOperation(this)); }

}  // namespace spool
