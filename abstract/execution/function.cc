#include <spool/abstract/error.h>
#include <spool/abstract/function.h>
#include <spool/abstract/operation.h>
#include <spool/base/message.h>

#include <algorithm>

namespace spool {
namespace {

class NativeFunction final : public AbstractFunction {
 public:
  static constexpr Kind kKind{"NativeFunction"};

  NativeFunction(std::string name, int num_inputs, int num_outputs, FunctionBody body)
      : AbstractFunction(kKind, std::move(name), num_inputs, num_outputs), body_(std::move(body)) {}

 private:
  void Run(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override {
    if (body_) body_(inputs, outputs);
  }

  FunctionBody body_;
};

template <class... Parts>
void RefuseAll(absl::Span<Tensor> outputs, const Parts&... parts) {
  std::fill(outputs.begin(), outputs.end(), ErrorTensor(internal::Invalid(parts...)));
}

bool AnyFunction(Attrs attrs, bool (AbstractFunction::*holds)() const) {
  return std::ranges::any_of(attrs, [&](const Attribute& attribute) {
    const auto* function = std::get_if<FunctionPtr>(&attribute.value);
    return function != nullptr && *function != nullptr && (function->get()->*holds)();
  });
}

constexpr internal::Regions kCallRegions{.run = internal::CallFunctionAttribute, .pure = false};

}  // namespace

void AbstractFunction::Call(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  CallChecked(inputs.size(), outputs, [&] { Run(inputs, outputs); });
}

void AbstractFunction::CallTaking(absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const {
  CallChecked(inputs.size(), outputs, [&] { RunTaking(inputs, outputs); });
}

void AbstractFunction::CallChecked(size_t num_inputs, absl::Span<Tensor> outputs, absl::FunctionRef<void()> run) const {
  if (std::cmp_not_equal(num_inputs, num_inputs_) || std::ssize(outputs) != num_outputs_) {
    return RefuseAll(outputs, name_, ": takes ", num_inputs_, " inputs and has ", num_outputs_, " results, not ",
                     num_inputs, " and ", outputs.size());
  }
  std::fill(outputs.begin(), outputs.end(), Tensor());
  run();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].defined()) return RefuseAll(outputs, name_, ": result ", i, " was left undefined");
  }
}

FunctionPtr MakeFunction(std::string name, int num_inputs, int num_outputs, FunctionBody body) {
  return std::make_shared<NativeFunction>(std::move(name), num_inputs, num_outputs, std::move(body));
}

bool internal::Draws(const OpDef& op, Attrs attrs) {
  return op.op_class == OpClass::kRandom || (op.regions != nullptr && AnyFunction(attrs, &AbstractFunction::draws));
}

bool internal::HasEffects(const OpDef& op, Attrs attrs) {
  return op.effects == Effects::kWritesVariables || op.effects == Effects::kOrdered ||
         (op.regions != nullptr && AnyFunction(attrs, &AbstractFunction::has_effects));
}

internal::TensorList internal::CallRegion(const AbstractFunction& function, absl::Span<Tensor> inputs) {
  TensorList results(function.num_outputs());
  function.CallTaking(inputs, absl::MakeSpan(results));
  return results;
}

void internal::DecomposeRegions(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  TensorList inputs = InputsOf(op);
  op.def().regions->run(op.attrs(), absl::MakeSpan(inputs), outputs, CallRegion);
}

void internal::CallFunctionAttribute(Attrs attrs, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs,
                                     internal::RegionCall call) {
  const FunctionPtr& function = attrs[attr::kFunction];
  if (function == nullptr) return RefuseAll(outputs, "Call: the function is null");
  // The function itself refuses the wrong number of results.
  if (function->num_outputs() != std::ssize(outputs)) return function->Call(inputs, outputs);
  std::ranges::move(call(*function, inputs), outputs.begin());
}

constinit const OpDef ops::kCall{.name = "Call",
                                 .id = internal::kCallId,
                                 .inputs = {0, Arity::kAny},
                                 .outputs = OpDef::kAnyOutputs,
                                 .attrs = {&attr::kFunction},
                                 .decomposition = internal::DecomposeRegions,
                                 .regions = &kCallRegions};

}  // namespace spool
