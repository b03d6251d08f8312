// Where an op runs when none of its inputs is on a device.
#pragma once

#include <spool/abstract/device.h>
#include <spool/abstract/origin.h>

#include <utility>

namespace spool {
namespace internal {

extern constinit thread_local Device scoped_device;

// The device of the tensors that the running public function works on, or else that of the DeviceScope, or else none.
inline Device PlacedDevice() { return current_origin.device ? current_origin.device : scoped_device; }

// Makes the constants that the library creates for `tensor` on its device.
class Beside : OriginScope {
 public:
  explicit Beside(const Tensor& tensor) : OriginScope(current_origin) {
    if (tensor.device()) current_origin.device = tensor.device();
  }
};

}  // namespace internal

// Until the scope ends, this thread creates its tensors, variables and generators on `device`. Any other op runs where
// its inputs are. If there is no such device, each creation fails and says so.
class DeviceScope {
 public:
  [[nodiscard]] explicit DeviceScope(Device device)
      : origin_(internal::current_origin), outer_(std::exchange(internal::scoped_device, device)) {
    internal::current_origin.device = {};
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() { internal::scoped_device = outer_; }

 private:
  internal::OriginScope origin_;
  Device outer_;
};

}  // namespace spool
