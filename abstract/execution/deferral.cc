#include <spool/abstract/execution/deferral.h>
#include <spool/abstract/tensors/future_handle.h>

namespace spool::internal {

void Deferral::Add(Tensor future, Finisher finisher) {
  futures_.push_back(std::move(future));
  finisher_ = finisher;
}

void Deferral::Finish() {
  if (!futures_.empty()) finisher_(std::exchange(futures_, {}));
}

Tensor Fused(absl::FunctionRef<Tensor()> body) {
  if (ambient.deferral != nullptr) return body();
  Deferral deferral;
  const Deferral::Suspension restoring;
  ambient.deferral = &deferral;
  Tensor result = body();
  deferral.Finish();
  const auto* future = dyn_cast<FutureHandle>(result.handle());
  return future != nullptr && future->fulfilled() ? Tensor(future->Await()) : std::move(result);
}

}  // namespace spool::internal
