// CustomDevice: a device of your own, built on those that Spool has.
#pragma once

#include <spool/abstract/decorator.h>
#include <spool/abstract/device.h>

#include <absl/status/statusor.h>
#include <absl/types/span.h>

#include <vector>

namespace spool {

// Once AddDevice has made it known, an op goes to it if any input is there, and its other inputs are copied in first.
// Its tensors have handles of its own, whose device is device(). A variable there simply holds such a tensor, and an op
// that holds a function is taken apart, so Execute sees neither. examples/logging_device.cc is a whole one.
//
// Its functions run below all transforms, and outside any DeviceScope. They may be called from several threads at once.
class CustomDevice : public DecoratorContext {
 public:
  static constexpr Kind kKind{"CustomDevice", &DecoratorContext::kKind};
  static bool classof(const AbstractContext* context) { return context->kind().Is(kKind); }

  // Its name.
  Device device() const { return device_; }

  // Fills `outputs` with tensors on this device, or with errors. Each input is on this device, or is a C++ scalar,
  // which is on none. The op's shape rule has not run.
  virtual absl::Status Execute(const AbstractOperation& op, absl::Span<Tensor> outputs) = 0;

  // For ToDevice: from another device to this one, and the reverse.
  virtual absl::StatusOr<Tensor> CopyIn(const Tensor& x) = 0;
  virtual absl::StatusOr<Tensor> CopyOut(const Tensor& x, Device destination) = 0;

  // For Pack and Unpack, if a tensor here has a part on each of several devices. Part i is on components()[i].
  virtual absl::Span<const Device> components() const { return {}; }
  virtual absl::StatusOr<Tensor> Pack(absl::Span<const Tensor> parts);
  virtual absl::StatusOr<Tensor> Part(const Tensor& x, int index);

  OperationPtr CreateOperation() final;
  Device DefaultDevice() const final { return device_; }
  bool attracts_ops() const final { return true; }
  absl::StatusOr<Tensor> CopyFromHost(const TensorSpec& spec, const void* elements) final;

 protected:
  // `kind` is the kKind of the most derived class.
  CustomDevice(const Kind& kind, Device device) : DecoratorContext(kind, &DefaultContext()), device_(device) {}
  ~CustomDevice() override;

  // Runs `op`, with all its attributes, on other inputs, which are on `device`.
  absl::Status Forward(const AbstractOperation& op, Device device, absl::Span<const Tensor> inputs,
                       absl::Span<Tensor> outputs) const;

 private:
  Device device_;
};

// One tensor on the custom `device`, from a part for each of its components. A part that is elsewhere is copied there.
Tensor Pack(absl::Span<const Tensor> parts, Device device);

// The reverse, which waits for them. Both are differentiable. On failure there is at least one part, and all carry the
// error.
std::vector<Tensor> Unpack(const Tensor& x);

}  // namespace spool
