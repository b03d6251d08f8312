// How a transform marks the values that it tracks.
#pragma once

#include <spool/abstract/tensor.h>

#include <atomic>
#include <cstdint>

namespace spool::internal {

// One run of one transform. Its serial is never reused, so nested runs cannot mistake each other's values.
class Trace {
 public:
  Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace() { End(); }

  // From now on, this run's wrappers are left over.
  void End();
  bool ended() const { return beacon_->serial.load(std::memory_order_relaxed) != serial_; }

 private:
  friend class WrapperHandle;

  // Shows the serial while the run lasts. Beacons are reused and never freed, so a wrapper needs no reference to one.
  struct Beacon {
    std::atomic<uint64_t> serial = 0;
    Beacon* next_spare = nullptr;
  };
  static Beacon* spare_beacons_;

  Beacon* beacon_;
  uint64_t serial_;
};

// A value of the parent context, with whatever a transform keeps beside it.
class WrapperHandle : public AbstractTensorHandle {
 public:
  static constexpr Kind kKind{"WrapperHandle"};
  static bool classof(const AbstractTensorHandle* handle) { return handle->kind().Is(kKind); }

  const Tensor& value() const { return value_; }
  // Moves the value out. Only for the holder of the last reference, who reads nothing but the spec afterwards.
  Tensor TakeValue() const { return std::move(value_); }

  bool BelongsTo(const Trace& trace) const { return serial_ == trace.serial_; }
  bool left_over() const { return beacon_->serial.load(std::memory_order_relaxed) != serial_; }

  // Whether the wrapper stands for its value once it is left over.
  virtual bool transparent() const { return true; }
  // What went wrong, and what to do, when the wrapper reaches a device without passing through its transform.
  virtual absl::Status StrayError() const = 0;

  absl::Status status() const override { return value_.status(); }
  bool pending() const override { return IsPending(value_); }
  absl::Status CopyToHost(void* destination) const override;

 protected:
  WrapperHandle(const Kind& kind, const TensorSpec& spec, const Trace& trace, Tensor&& value)
      : AbstractTensorHandle(kind, spec, value.device()),
        beacon_(trace.beacon_),
        serial_(trace.serial_),
        value_(std::move(value)) {}
  // For one that stands for a value that does not exist yet.
  WrapperHandle(const Kind& kind, const TensorSpec& spec, const Trace& trace, Device device)
      : AbstractTensorHandle(kind, spec, device), beacon_(trace.beacon_), serial_(trace.serial_) {}

 private:
  const Trace::Beacon* beacon_;
  uint64_t serial_;
  mutable Tensor value_;
};

// While this lasts, reading a tracked value on this thread is an error. It surrounds a user's kernel, whose
// dependence on such a value no transform could see.
class SealedScope {
 public:
  SealedScope();
  SealedScope(const SealedScope&) = delete;
  SealedScope& operator=(const SealedScope&) = delete;
  ~SealedScope();
};

// `tensor` without the wrappers that finished transforms left on it.
inline const Tensor& WithoutLeftovers(const Tensor& tensor) {
  const Tensor* current = &tensor;
  while (const auto* wrapper = dyn_cast<WrapperHandle>(current->handle())) {
    if (!wrapper->left_over() || !wrapper->transparent()) break;
    current = &wrapper->value();
  }
  return *current;
}

// The handle of `tensor` if it is a Wrapper of `trace`, and null otherwise.
template <class Wrapper>
const Wrapper* TrackedBy(const Trace& trace, const Tensor& tensor) {
  const auto* wrapper = dyn_cast<Wrapper>(tensor.handle());
  return wrapper != nullptr && wrapper->BelongsTo(trace) ? wrapper : nullptr;
}

}  // namespace spool::internal
