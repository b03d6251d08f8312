// A narrow value is the cast to f32 of a result in f16 or bf16, and an op that takes it narrow casts it back. Neither
// cast runs: a device lets the first wait, and the compiler cancels the pair. So every other transform sees only casts.
#include <spool/abstract/op_call.h>
#include <spool/abstract/strided_handle.h>
#include <spool/abstract/tensors/convert.h>
#include <spool/abstract/tensors/handle_map.h>
#include <spool/base/message.h>
#include <spool/ops/cast.h>
#include <spool/ops/op_list.h>
#include <spool/transforms/mixed_precision.h>

namespace spool {
namespace {

// Which of its f32 inputs an op can take narrow.
enum class Narrowing : uint8_t {
  kNone,
  kFirst,       // Only the first. It computes in f32 all the same.
  kAll,         // If all are narrow, or are numbers that the dtype holds exactly.
  kArithmetic,  // Also beside smaller operands, such as a bias, which it rounds. That needs the range of f32.
};

Narrowing NarrowingOf(const OpDef& op, DType dtype) {
  using enum ops::PrimitiveId;
  const bool has_range = dtype == DType::kBF16;
  switch (op.id) {
      // clang-format off
    case kNormalizeId: case kClassLossId: case kTrackMomentsId:
      return Narrowing::kFirst;
    case kAddId: case kSubId:
      return has_range ? Narrowing::kArithmetic : Narrowing::kAll;
    case kMulId: case kChainProductId: case kDivId:
      return has_range ? Narrowing::kArithmetic : Narrowing::kNone;
    case kReshapeId: case kPermuteId: case kBroadcastToId: case kSliceId: case kUnsliceId: case kSplitId:
    case kConcatId: case kFlipId: case kGatherId: case kStopGradientId: case kMaxPoolId: case kAvgPoolId:
    case kNegId: case kAbsId: case kMaximumId: case kMinimumId: case kWhereId:
    case kEqualId: case kNotEqualId: case kLessId: case kLessEqualId:
    case kReluId: case kGeluId: case kGeluTanhId: case kTanhId: case kSigmoidId:
      return Narrowing::kAll;
      // clang-format on
    default: return Narrowing::kNone;
  }
}

bool HoldsExactly(DType dtype, Number number) {
  double rounded = 0;
  uint16_t element = 0;
  number.Store(dtype, &element);
  internal::ConvertElements(dtype, &element, DType::kF64, &rounded, 1);
  return rounded == number.ToDouble();
}

}  // namespace

struct MixedPrecisionContext::Values {
  internal::HandleMap narrow;
  // What was read from variables, and the devices' casts of that.
  internal::HandleMap weights;
  internal::HandleMap rounded_weights;
};

class MixedPrecisionContext::Operation final : public DecoratorOperation {
 public:
  static constexpr Kind kKind{"MixedPrecisionOperation", &DecoratorOperation::kKind};

  explicit Operation(MixedPrecisionContext* owner)
      : DecoratorOperation(kKind, owner), owner_(*owner), values_(*owner->values_) {}

  absl::Status Execute(absl::Span<Tensor> outputs) override {
    if (def().precision == Precision::kDecomposed) return Decompose(outputs);
    if (def().precision != Precision::kAsGiven && num_inputs() > 0 && input(0).dtype() == DType::kF32) {
      if (!IsHalf(owner_.dtype_))
        return Blame(internal::Invalid("mixed precision needs f16 or bf16, not ", owner_.dtype_));
      const bool masked = def().precision == Precision::kMaskedProduct && num_inputs() > def().inputs.least;
      return RunNarrow(outputs, [&](int i) { return !masked || i != 3; });
    }
    if (const Narrowing narrowing = NarrowingOf(def(), owner_.dtype_); TakesNarrow(narrowing)) {
      return RunNarrow(outputs, [&](int i) { return narrowing != Narrowing::kFirst || i == 0; });
    }
    if (def().aliasing == Aliasing::kUpdate || def().effects == Effects::kWritesVariables) {
      values_.weights.Clear();
      values_.rounded_weights.Clear();
    }
    SPOOL_RETURN_IF_ERROR(HandToParent(outputs));
    if (&def() == &ops::kReadVariable) values_.weights.Add(outputs[0]);
    return absl::OkStatus();
  }

 private:
  bool TakesNarrow(Narrowing narrowing) const {
    if (narrowing == Narrowing::kNone || num_inputs() == 0) return false;
    if (narrowing == Narrowing::kFirst) return values_.narrow.Contains(input(0));
    int64_t greatest_narrow = -1;
    int64_t greatest_wide = -1;
    for (int i = 0; i < num_inputs(); ++i) {
      const Tensor& x = input(i);
      if (!IsFloating(x.dtype())) continue;
      if (x.dtype() != DType::kF32) return false;
      const auto* number = dyn_cast<internal::ImmediateHandle>(x.handle());
      if (values_.narrow.Contains(x)) {
        greatest_narrow = std::max(greatest_narrow, x.size());
      } else if (narrowing == Narrowing::kArithmetic) {
        if (number == nullptr) greatest_wide = std::max(greatest_wide, x.size());
      } else if (number == nullptr || !HoldsExactly(owner_.dtype_, number->number())) {
        return false;
      }
    }
    return greatest_narrow > greatest_wide;
  }

  Tensor Rounded(const Tensor& x) const {
    const auto* number = dyn_cast<internal::ImmediateHandle>(x.handle());
    if (number != nullptr) return internal::Immediate(number->number(), owner_.dtype_);
    return internal::CastWithHints(x, owner_.dtype_,
                                   {.earlier = values_.weights.Contains(x) ? &values_.rounded_weights : nullptr});
  }

  absl::Status RunNarrow(absl::Span<Tensor> outputs, absl::FunctionRef<bool(int input)> rounds) {
    // The shapes and dtypes are refused in the user's terms, before any is changed.
    internal::PooledVector<TensorSpec> specs(outputs.size());
    SPOOL_RETURN_IF_ERROR(InferOutputs(absl::MakeSpan(specs)));

    const ContextScope in_parent(owner_.parent());
    const internal::OriginScope named(origin());
    OpCall call(def());
    for (int i = 0; i < num_inputs(); ++i) {
      call.Add(input(i).dtype() == DType::kF32 && rounds(i) ? Rounded(input(i)) : input(i));
    }
    call.SetAll(attrs()).Run(outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (CarriesError(outputs[i]) || outputs[i].dtype() == specs[i].dtype) continue;
      outputs[i] = internal::CastWithHints(outputs[i], DType::kF32, {.may_wait = true});
      values_.narrow.Add(outputs[i]);
    }
    return absl::OkStatus();
  }

  const MixedPrecisionContext& owner_;
  Values& values_;
};

MixedPrecisionContext::MixedPrecisionContext(AbstractContext* parent, DType dtype)
    : DecoratorContext(kKind, parent), dtype_(dtype), values_(std::make_unique<Values>()) {}

MixedPrecisionContext::~MixedPrecisionContext() = default;

OperationPtr MixedPrecisionContext::CreateOperation() { return OperationPtr(new Operation(this)); }

}  // namespace spool
