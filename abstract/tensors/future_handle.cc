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

Tensor FutureHandle::Source() const {
  if (caster_ == nullptr) return {};
  const std::lock_guard lock(casting_);
  return source_;
}

const Tensor& FutureHandle::Await() const {
  if (const Tensor source = Source(); source.defined()) {
    // Threads that meet here each cast it, since one that waited might hold its device's lock.
    Tensor value = caster_(source, dtype());
    const std::lock_guard lock(casting_);
    if (std::exchange(source_, {}).defined()) Fulfil(std::move(value));
  }
  while (fulfilled_ == 0) fulfilled_.wait(0);
  return value_;
}

absl::Status FutureHandle::status() const {
  const Tensor source = Source();
  return (source.defined() ? source : Await()).status();
}

bool FutureHandle::pending() const {
  if (const Tensor source = Source(); source.defined()) return IsPending(source);
  return fulfilled_ == 0 || CarriesError(value_) || IsPending(value_);
}

const Tensor& Awaited(const Tensor& tensor) {
  const Tensor& plain = WithoutLeftovers(tensor);
  const auto* future = dyn_cast<FutureHandle>(plain.handle());
  return future != nullptr ? Awaited(future->Await()) : plain;
}

}  // namespace spool::internal
