#include <spool/abstract/decorator.h>

namespace spool {

absl::StatusOr<Tensor> DecoratorContext::CopyFromHost(const TensorSpec& spec, const void* elements) {
  return parent_->CopyFromHost(spec, elements);
}

absl::Status DecoratorContext::RegisterFunction(FunctionPtr function) {
  return parent_->RegisterFunction(std::move(function));
}

absl::Status DecoratorContext::RemoveFunction(std::string_view name) { return parent_->RemoveFunction(name); }

FunctionPtr DecoratorContext::FindFunction(std::string_view name) const { return parent_->FindFunction(name); }

const OpDef* DecoratorContext::FindOp(std::string_view name) const { return parent_->FindOp(name); }

absl::Status DecoratorOperation::ExecuteInParent(absl::Span<Tensor> outputs) {
  AbstractOperation& backing = StartBacking();
  for (int i = 0; i < num_inputs(); ++i) backing.AddInputArg(input(i));
  return backing.Execute(outputs);
}

absl::Status DecoratorOperation::HandToParent(absl::Span<Tensor> outputs) {
  AbstractOperation& backing = StartBacking();
  for (int i = 0; i < num_inputs(); ++i) backing.AddInputArg(input_arg(i).Forward());
  return backing.Execute(outputs);
}

}  // namespace spool
