// The handle of a tensor that another thread has yet to compute, or that is computed when it is first needed.
#pragma once

#include <spool/abstract/tensor.h>

#include <atomic>
#include <mutex>

namespace spool::internal {

// Its dtype, shape and device are known. A device that gets one as an input waits, and then uses its value.
class FutureHandle final : public AbstractTensorHandle {
 public:
  static constexpr Kind kKind{"FutureHandle"};
  static bool classof(const AbstractTensorHandle* handle) { return &handle->kind() == &kKind; }

  using Caster = Tensor (*)(const Tensor& source, DType dtype);

  FutureHandle(const TensorSpec& spec, Device device) : AbstractTensorHandle(kKind, spec, device) {}
  // For the cast of `source` to `dtype`, which `caster` runs.
  FutureHandle(Tensor source, DType dtype, Caster caster)
      : AbstractTensorHandle(kKind, {dtype, source.shape()}, source.device()),
        caster_(caster),
        source_(std::move(source)) {}

  // What it is a cast of. Undefined if it is none, or if that has run.
  Tensor Source() const;

  // Once, with the value or an error.
  void Fulfil(Tensor value) const;

  const Tensor& Await() const;
  // Moves the value out. Only for the holder of the last reference.
  Tensor TakeValue() const {
    Await();
    return std::move(value_);
  }

  absl::Status status() const override;
  bool pending() const override;
  absl::Status CopyToHost(void* destination) const override { return Await().handle()->CopyToHost(destination); }

 private:
  mutable std::atomic<int> fulfilled_ = 0;
  mutable Tensor value_;
  Caster caster_ = nullptr;
  mutable std::mutex casting_;
  mutable Tensor source_;
};

// What `tensor` stands for, without finished transforms' wrappers, once other threads have computed it.
const Tensor& Awaited(const Tensor& tensor);

}  // namespace spool::internal
