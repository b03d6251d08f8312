#include <spool/abstract/error.h>
#include <spool/abstract/op_call.h>
#include <spool/abstract/tensors/convert.h>
#include <spool/base/message.h>
#include <spool/gradients/rule.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/create.h>
#include <spool/transforms/nan_check.h>

#include <algorithm>
#include <cmath>

namespace spool {
namespace {

using internal::Text;

// From best to worst.
enum class Health : uint8_t { kFinite, kInfinite, kNan };

constexpr Attr<int64_t> kResults("results");
constexpr Attr<bool> kAllowInf("allow_inf");

// The handle below all wrappers. Null for a tensor that is being traced.
const AbstractTensorHandle* Innermost(const Tensor& tensor) {
  const AbstractTensorHandle* handle = tensor.handle();
  while (const auto* wrapper = dyn_cast<internal::WrapperHandle>(handle)) handle = wrapper->value().handle();
  return handle;
}

// Reads on the host, so that no other context sees the check. What cannot be read counts as finite.
Health HealthOf(const Tensor& tensor) {
  const AbstractTensorHandle* handle = Innermost(tensor);
  if (handle == nullptr || isa<ErrorHandle>(handle) || !IsFloating(handle->dtype())) return Health::kFinite;
  std::vector<char> elements(handle->size() * SizeOf(handle->dtype()));
  if (!handle->CopyToHost(elements.data()).ok()) return Health::kFinite;
  std::vector<double> values(handle->size());
  internal::ConvertElements(handle->dtype(), elements.data(), DType::kF64, values.data(), handle->size());
  if (std::ranges::any_of(values, [](double value) { return std::isnan(value); })) return Health::kNan;
  return std::ranges::any_of(values, [](double value) { return std::isinf(value); }) ? Health::kInfinite
                                                                                     : Health::kFinite;
}

// Refuses what the op called `name` gave.
absl::Status Examine(std::string_view name, absl::Span<const Tensor> inputs, absl::Span<const Tensor> results,
                     bool allow_inf) {
  Health worst = Health::kFinite;
  for (const Tensor& result : results) worst = std::max(worst, HealthOf(result));
  if (worst == Health::kFinite) return absl::OkStatus();

  std::string described;
  bool inherited = false;
  for (const Tensor& input : inputs) {
    const Health health = HealthOf(input);
    inherited |= health != Health::kFinite;
    described += Text(described.empty() ? "" : ", ", input,
                      health == Health::kNan ? " with NaN" : (health == Health::kInfinite ? " with inf" : ""));
  }
  if (worst == Health::kInfinite && (inherited || allow_inf)) return absl::OkStatus();
  return absl::OutOfRangeError(Text(name, "(", described, ") gave ", worst == Health::kNan ? "NaN" : "inf"));
}

absl::Status CheckFiniteShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  outputs[0] = {DType::kBool, {}};
  const int64_t results = op.attr(kResults);
  return results >= 0 && results <= op.num_inputs() ? absl::OkStatus()
                                                    : internal::Invalid("its attributes do not fit its inputs");
}

void RunCheckFinite(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const internal::TensorList all = internal::InputsOf(op);
  const absl::Span<const Tensor> tensors(all);
  const absl::Status status = Examine(op.attr(attr::kSubject), tensors.subspan(op.attr(kResults)),
                                      tensors.first(op.attr(kResults)), op.attr(kAllowInf));
  outputs[0] = status.ok() ? Ones({}, DType::kBool) : ErrorTensor(op.Blame(status));
}

bool BatchCheckFinite(const BatchedOp& op, absl::Span<Tensor> outputs) {
  OpCall check(op.def());
  for (int i = 0; i < op.num_inputs(); ++i) check.Add(op.input(i));
  check.SetAll(op.attrs()).Run(outputs);
  op.MarkShared(0);
  return true;
}

constexpr GradientRule kCheckFiniteRule = GradientRule::NotDifferentiable();

class NanCheckOperation final : public DecoratorOperation {
 public:
  static constexpr Kind kKind{"NanCheckOperation", &DecoratorOperation::kKind};

  explicit NanCheckOperation(NanCheckContext* context) : DecoratorOperation(kKind, context) {}

  absl::Status Execute(absl::Span<Tensor> outputs) override {
    SPOOL_RETURN_IF_ERROR(ExecuteInParent(outputs));
    // The ops in a region are checked one by one.
    if (def().regions != nullptr) return absl::OkStatus();
    const auto& owner = *cast<NanCheckContext>(&context());
    const internal::TensorList inputs = internal::InputsOf(*this);
    const auto traced = [](const Tensor& output) { return IsFloating(output.dtype()) && Innermost(output) == nullptr; };
    if (std::ranges::none_of(outputs, traced)) {
      const absl::Status status = Examine(def().name, inputs, outputs, owner.options().allow_inf);
      return status.ok() ? status : Blame(status);
    }
    // The check joins the trace, and happens when that runs.
    const ContextScope in_parent(owner.parent());
    const internal::OriginScope named(origin());
    return OpCall(ops::kCheckFinite)
        .AddAll(outputs)
        .AddAll(def().uses_variables() ? absl::Span<const Tensor>(outputs) : inputs)
        .Set(attr::kSubject, def().name)
        .Set(kResults, std::ssize(outputs))
        .Set(kAllowInf, owner.options().allow_inf)
        .Run()
        .status();
  }
};

}  // namespace

constinit const OpDef ops::kCheckFinite{.name = "CheckFinite",
                                        .inputs = {1, Arity::kAny},
                                        .attrs = {&attr::kSubject, &kResults, &kAllowInf},
                                        .shape_rule = CheckFiniteShape,
                                        .decomposition = RunCheckFinite,
                                        .gradient = &kCheckFiniteRule,
                                        .batching = BatchCheckFinite,
                                        .effects = Effects::kOrdered};

OperationPtr NanCheckContext::CreateOperation() { return OperationPtr(new NanCheckOperation(this)); }

}  // namespace spool
