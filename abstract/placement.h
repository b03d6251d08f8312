// Where an op runs when its inputs are on no device, or on several.
#pragma once

#include <spool/abstract/ambient.h>
#include <spool/abstract/device.h>
#include <spool/abstract/tensor.h>

#include <optional>
#include <utility>

namespace spool {

namespace internal {

// The device of the tensors that the running public function works on, or else that of the DeviceScope, or else none.
inline Device PlacedDevice() { return ambient.origin.device ? ambient.origin.device : ambient.device; }

// Makes the constants that the library creates for `tensor` on its device.
class TensorDeviceScope : OriginScope {
 public:
  explicit TensorDeviceScope(const Tensor& tensor) : OriginScope(ambient.origin) {
    if (tensor.device()) ambient.origin.device = tensor.device();
  }
};

}  // namespace internal

// Until the scope ends, this thread creates its tensors, variables and generators on `device`. Any other op runs where
// its inputs are. If there is no such device, each creation fails and says so.
class DeviceScope {
 public:
  // With no device, it undoes the scopes around it.
  [[nodiscard]] explicit DeviceScope(Device device)
      : origin_(internal::ambient.origin), outer_(std::exchange(internal::ambient.device, device)) {
    internal::ambient.origin.device = {};
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() { internal::ambient.device = outer_; }

 private:
  internal::OriginScope origin_;
  Device outer_;
};

// Until the scope ends, this thread follows `policy`, whatever that of its context is.
class PlacementPolicyScope {
 public:
  // The scope before it comes back at its end.
  [[nodiscard]] explicit PlacementPolicyScope(PlacementPolicy policy)
      : outer_(std::exchange(internal::ambient.policy, policy)) {}
  PlacementPolicyScope(const PlacementPolicyScope&) = delete;
  PlacementPolicyScope& operator=(const PlacementPolicyScope&) = delete;
  ~PlacementPolicyScope() { internal::ambient.policy = outer_; }

 private:
  std::optional<PlacementPolicy> outer_;
};

}  // namespace spool
