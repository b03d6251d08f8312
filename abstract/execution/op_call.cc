#include <spool/abstract/error.h>
#include <spool/abstract/op_call.h>

#include <algorithm>

namespace spool {

OpCall& OpCall::SetDeclared(Attrs attrs) {
  for (const Attribute& attribute : attrs) {
    if (std::ranges::count(op_->def().attrs, attribute.key) > 0) op_->SetAttrs(Attrs({&attribute, 1}));
  }
  return *this;
}

Tensor OpCall::FirstError() const {
  for (int i = 0; i < op_->num_inputs(); ++i) {
    if (CarriesError(op_->input(i))) return op_->input(i);
  }
  return {};
}

void OpCall::Run(absl::Span<Tensor> outputs) {
  bool complex = false;
  for (int i = 0; i < op_->num_inputs(); ++i) {
    if (CarriesError(op_->input(i))) [[unlikely]] {
      return op_->PassOn(FirstError(), outputs).IgnoreError();
    }
    complex |= IsComplex(op_->input(i).dtype());
  }
  absl::Status status =
      complex && op_->def().for_complex != nullptr ? op_->DecomposeComplex(outputs) : op_->Execute(outputs);
  if (!status.ok()) [[unlikely]] {
    op_->PassOn(ErrorTensor(std::move(status)), outputs).IgnoreError();
  }
}

}  // namespace spool
