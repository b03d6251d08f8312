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

void CallFunction(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const FunctionPtr& function = op.attr(attr::kFunction);
  if (function == nullptr) return RefuseAll(outputs, "Call: the function is null");
  internal::TensorList inputs;
  for (int i = 0; i < op.num_inputs(); ++i) inputs.push_back(op.input(i));
  function->Call(inputs, outputs);
}

}  // namespace

void AbstractFunction::Call(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  if (std::ssize(inputs) != num_inputs_ || std::ssize(outputs) != num_outputs_) {
    return RefuseAll(outputs, name_, ": takes ", num_inputs_, " inputs and has ", num_outputs_, " results, not ",
                     inputs.size(), " and ", outputs.size());
  }
  std::fill(outputs.begin(), outputs.end(), Tensor());
  Run(inputs, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].defined()) return RefuseAll(outputs, name_, ": result ", i, " was left undefined");
  }
}

FunctionPtr MakeFunction(std::string name, int num_inputs, int num_outputs, FunctionBody body) {
  return std::make_shared<NativeFunction>(std::move(name), num_inputs, num_outputs, std::move(body));
}

bool internal::Draws(const OpDef& op, Attrs attrs) {
  return op.op_class == OpClass::kRandom || std::ranges::any_of(attrs, [](const Attribute& attribute) {
           const auto* function = std::get_if<FunctionPtr>(&attribute.value);
           return function != nullptr && *function != nullptr && (*function)->draws();
         });
}

constinit const OpDef ops::kCall{.name = "Call",
                                 .id = kCallId,
                                 .op_class = OpClass::kCall,
                                 .inputs = {0, Arity::kAny},
                                 .outputs = OpDef::kAnyOutputs,
                                 .attrs = {&attr::kFunction},
                                 .decomposition = CallFunction};

}  // namespace spool
