#include <spool/abstract/error.h>
#include <spool/abstract/tensors/future_handle.h>
#include <spool/abstract/wrapper_handle.h>

#include <utility>

namespace spool::internal {

void FutureHandle::Fulfil(Tensor value) const {
  value_ = std::move(value);
  fulfilled_ = 1;
  fulfilled_.notify_all();
}

const Tensor& FutureHandle::Await() const {
  while (fulfilled_ == 0) fulfilled_.wait(0);
  return value_;
}

bool FutureHandle::pending() const { return fulfilled_ == 0 || CarriesError(value_) || IsPending(value_); }

const Tensor& Awaited(const Tensor& tensor) {
  const Tensor& plain = WithoutLeftovers(tensor);
  const auto* future = dyn_cast<FutureHandle>(plain.handle());
  return future != nullptr ? Awaited(future->Await()) : plain;
}

}  // namespace spool::internal
