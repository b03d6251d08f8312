// The handle of a tensor that another thread has yet to compute.
#pragma once

#include <spool/abstract/tensor.h>

#include <atomic>

namespace spool::internal {

// Its dtype, shape and device are known. A device that gets one as an input waits, and then uses its value.
class FutureHandle final : public AbstractTensorHandle {
 public:
  static constexpr Kind kKind{"FutureHandle"};
  static bool classof(const AbstractTensorHandle* handle) { return &handle->kind() == &kKind; }

  FutureHandle(const TensorSpec& spec, Device device) : AbstractTensorHandle(kKind, spec, device) {}

  // Once, with the value or an error.
  void Fulfil(Tensor value) const;

  const Tensor& Await() const;
  // Moves the value out. Only for the holder of the last reference.
  Tensor TakeValue() const {
    Await();
    return std::move(value_);
  }

  absl::Status status() const override { return Await().status(); }
  bool pending() const override;
  absl::Status CopyToHost(void* destination) const override { return Await().handle()->CopyToHost(destination); }

 private:
  mutable std::atomic<int> fulfilled_ = 0;
  mutable Tensor value_;
};

// What `tensor` stands for, without finished transforms' wrappers, once other threads have computed it.
const Tensor& Awaited(const Tensor& tensor);

}  // namespace spool::internal
