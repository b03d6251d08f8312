// DeviceContext: what the contexts that really compute have in common.
#pragma once

#include <spool/abstract/context.h>
#include <spool/backends/device/memory_stats.h>

#include <memory>
#include <string_view>

namespace spool {
namespace internal {
class Allocator;
class FunctionLibrary;
class MemorySource;
}  // namespace internal

// Runs every op on its own device, and refuses inputs from any other. Several threads may use one at once.
class DeviceContext : public AbstractContext {
 public:
  static constexpr Kind kKind{"DeviceContext"};
  static bool classof(const AbstractContext* context) { return context->kind().Is(kKind); }

  // Its name.
  Device device() const { return device_; }

  // The bytes that are live, at their peak, and cached.
  virtual MemoryStats memory() const;
  // Starts the peak again from the bytes that are live now.
  virtual void ResetPeakMemory();
  // Returns the cached blocks to the system.
  virtual void ReleaseCachedMemory();
  // Caps the live and the cached bytes together. An op that needs more fails with ResourceExhausted.
  virtual void SetMemoryLimit(int64_t bytes);

  // Returns when all the ops so far have finished. It fails if the device has; an op's error stays with its results.
  virtual absl::Status Wait() { return absl::OkStatus(); }

  // A tensor here, with the elements of one that is on another device.
  virtual absl::StatusOr<Tensor> CopyFromDevice(const AbstractTensorHandle& source) = 0;

  Device DefaultDevice() const final { return device_; }
  AbstractContext* FindDevice(Device device) final { return device == device_ ? this : nullptr; }
  absl::Status RegisterFunction(FunctionPtr function) final;
  absl::Status RemoveFunction(std::string_view name) final;
  FunctionPtr FindFunction(std::string_view name) const final;
  const OpDef* FindOp(std::string_view name) const final;

 protected:
  // Without `memory` there is no allocator, and the four functions on memory must be overridden.
  DeviceContext(const Kind& kind, Device device, std::unique_ptr<internal::MemorySource> memory);
  ~DeviceContext() override;

  // Only the library calls this.
  internal::Allocator& allocator() const { return *allocator_; }

 private:
  Device device_;
  std::unique_ptr<internal::Allocator, Releaser> allocator_;
  std::unique_ptr<internal::FunctionLibrary> functions_;
};

namespace internal {

absl::Status OutOfMemory(const TensorSpec& wanted);
absl::Status NoSuchDevice(Device device);

// Refuses an input that no device can read: one that is tracked, or a variable's cell. The error does not name the op.
absl::Status CheckIsPlain(const AbstractOperation& op, const Tensor& input);

// CheckIsPlain for every input, with the op's name in the error.
absl::Status CheckInputsArePlain(const AbstractOperation& op);

}  // namespace internal
}  // namespace spool
