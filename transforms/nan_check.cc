#include <spool/abstract/error.h>
#include <spool/abstract/tensors/convert.h>
#include <spool/base/message.h>
#include <spool/transforms/nan_check.h>

#include <algorithm>
#include <cmath>

namespace spool {
namespace {

using internal::Text;

// From best to worst.
enum class Health : uint8_t { kFinite, kInfinite, kNan };

// Reads on the host, so that no other context sees the check. What cannot be read counts as finite.
Health HealthOf(const Tensor& tensor) {
  const AbstractTensorHandle* handle = tensor.handle();
  while (const auto* wrapper = dyn_cast<WrapperHandle>(handle)) handle = wrapper->value().handle();
  if (handle == nullptr || isa<ErrorHandle>(handle) || !IsFloating(handle->dtype())) return Health::kFinite;
  std::vector<char> elements(handle->size() * SizeOf(handle->dtype()));
  if (!handle->CopyToHost(elements.data()).ok()) return Health::kFinite;
  std::vector<double> values(handle->size());
  internal::ConvertElements(handle->dtype(), elements.data(), DType::kF64, values.data(), handle->size());
  if (std::ranges::any_of(values, [](double value) { return std::isnan(value); })) return Health::kNan;
  return std::ranges::any_of(values, [](double value) { return std::isinf(value); }) ? Health::kInfinite
                                                                                     : Health::kFinite;
}

class NanCheckOperation final : public DecoratorOperation {
 public:
  static constexpr Kind kKind{"NanCheckOperation", &DecoratorOperation::kKind};

  explicit NanCheckOperation(NanCheckContext* context) : DecoratorOperation(kKind, context) {}

  absl::Status Execute(absl::Span<Tensor> outputs) override {
    if (def().op_class == OpClass::kCall) return Decompose(outputs);
    SPOOL_RETURN_IF_ERROR(ExecuteInParent(outputs));
    Health worst = Health::kFinite;
    for (const Tensor& output : outputs) worst = std::max(worst, HealthOf(output));
    if (worst == Health::kFinite) return absl::OkStatus();

    std::string inputs;
    bool inherited = false;
    for (int i = 0; i < num_inputs(); ++i) {
      const Health health = HealthOf(input(i));
      inherited |= health != Health::kFinite;
      inputs += Text(i > 0 ? ", " : "", input(i),
                     health == Health::kNan ? " with NaN" : (health == Health::kInfinite ? " with inf" : ""));
    }
    const bool allow_inf = cast<NanCheckContext>(&context())->options().allow_inf;
    if (worst == Health::kInfinite && (inherited || allow_inf)) return absl::OkStatus();
    return Blame(
        absl::OutOfRangeError(Text(def().name, "(", inputs, ") gave ", worst == Health::kNan ? "NaN" : "inf")));
  }
};

}  // namespace

OperationPtr NanCheckContext::CreateOperation() { return OperationPtr(new NanCheckOperation(this)); }

}  // namespace spool
