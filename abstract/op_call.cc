#include <spool/abstract/error.h>
#include <spool/abstract/op_call.h>

#include <algorithm>

namespace spool {

void OpCall::Run(absl::Span<Tensor> outputs) {
  for (int i = 0; i < op_->num_inputs(); ++i) {
    if (CarriesError(op_->input(i))) [[unlikely]]
      return std::fill(outputs.begin(), outputs.end(), op_->input(i));
  }
  if (absl::Status status = op_->Execute(outputs); !status.ok()) [[unlikely]] {
    std::fill(outputs.begin(), outputs.end(), ErrorTensor(std::move(status)));
  }
}

}  // namespace spool
