#include <spool/abstract/error.h>
#include <spool/abstract/tensors/future_handle.h>
#include <spool/abstract/wrapper_handle.h>
#include <spool/base/platform/atomic_wait.h>

#include <utility>

namespace spool::internal {

void FutureHandle::Fulfil(Tensor value) const {
  value_ = std::move(value);
  fulfilled_ = 1;
  WakeAll(fulfilled_);
}

FutureHandle::Recipe FutureHandle::recipe() const {
  if (fulfilled_ != 0) return {};
  const std::lock_guard lock(recipe_mutex_);
  return recipe_;
}

FutureHandle::Recipe FutureHandle::TakeRecipe() const {
  const std::lock_guard lock(recipe_mutex_);
  return std::exchange(recipe_, {});
}

Tensor FutureHandle::Source() const {
  Recipe waiting = recipe();
  return waiting.op == nullptr ? std::move(waiting.inputs[0]) : Tensor();
}

const Tensor& FutureHandle::Await() const {
  if (const Recipe waiting = recipe(); waiting.run != nullptr) {
    // Threads that meet here each compute it, since one that waited might hold its device's lock.
    Tensor value = waiting.run(*this, waiting);
    if (TakeRecipe().run != nullptr) Fulfil(std::move(value));
  }
  WaitWhile(fulfilled_, 0);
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
