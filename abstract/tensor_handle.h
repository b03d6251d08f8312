// AbstractTensorHandle: a tensor as a context sees it.
#pragma once

#include <spool/abstract/device.h>
#include <spool/abstract/shape.h>
#include <spool/base/casting.h>
#include <spool/base/pool.h>

#include <absl/status/status.h>

#include <atomic>
#include <cstdint>

namespace spool {

class Tensor;

// An immutable, reference-counted value. Each device and each transform has its own subclass. Create one with
// MakeTensor, and hold it through a Tensor.
class AbstractTensorHandle : public internal::Pooled {
 public:
  AbstractTensorHandle(const AbstractTensorHandle&) = delete;
  AbstractTensorHandle& operator=(const AbstractTensorHandle&) = delete;

  // Its class, for isa, cast and dyn_cast.
  const Kind& kind() const { return *kind_; }
  // What is known of it without its elements.
  const TensorSpec& spec() const { return spec_; }
  DType dtype() const { return spec_.dtype; }
  const Shape& shape() const { return spec_.shape; }
  // The number of elements.
  int64_t size() const { return size_; }

  // Where the elements are. It may be no device.
  Device device() const { return device_; }

  // Waits for a pending value.
  virtual absl::Status status() const { return absl::OkStatus(); }
  // Whether work that has yet to finish may still make this an error.
  virtual bool pending() const { return false; }

  // Writes size() elements of dtype(), in row-major order.
  virtual absl::Status CopyToHost(void* destination) const = 0;

  // The same value in a handle that does not refer to this one, which `keeper` keeps alive. Undefined if this kind of
  // handle has no such thing.
  virtual Tensor Alias(const Tensor& keeper) const;

  // Whether there is exactly one reference, whose holder may then reuse the value's memory.
  bool unique() const { return references() == 1; }
  // How many tensors refer to it.
  int64_t references() const { return references_.load(std::memory_order_acquire); }

 protected:
  // `kind` is the kKind of the most derived class.
  AbstractTensorHandle(const Kind& kind, const TensorSpec& spec, Device device)
      : kind_(&kind), device_(device), size_(spec.shape.Product()), spec_(spec) {}
  virtual ~AbstractTensorHandle() = default;

  // For the constructor of a handle whose shape has -1 for a size that differs among its parts.
  void MarkRagged() { size_ = -1; }

 private:
  friend class Tensor;

  void Retain() const { references_.fetch_add(1, std::memory_order_relaxed); }
  void Release() const {
    if (unique() || references_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete this;
  }

  mutable std::atomic<int64_t> references_ = 1;
  const Kind* kind_;
  Device device_;
  int64_t size_;
  TensorSpec spec_;
};

}  // namespace spool
