// Where an op runs when its inputs are on no device, or on several.
#pragma once

#include <spool/abstract/device.h>
#include <spool/abstract/origin.h>

#include <optional>
#include <utility>

namespace spool {

// What happens to an op whose inputs are on several devices. If they are copied, it runs where the largest is.
enum class PlacementPolicy : uint8_t {
  kRefuse,
  kCopyAndWarn,  // On stderr.
  kCopy,
};

namespace internal {

extern constinit thread_local Device scoped_device;
extern constinit thread_local std::optional<PlacementPolicy> scoped_policy;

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

// Until the scope ends, this thread follows `policy`, whatever that of its context is.
class PlacementPolicyScope {
 public:
  [[nodiscard]] explicit PlacementPolicyScope(PlacementPolicy policy)
      : outer_(std::exchange(internal::scoped_policy, policy)) {}
  PlacementPolicyScope(const PlacementPolicyScope&) = delete;
  PlacementPolicyScope& operator=(const PlacementPolicyScope&) = delete;
  ~PlacementPolicyScope() { internal::scoped_policy = outer_; }

 private:
  std::optional<PlacementPolicy> outer_;
};

}  // namespace spool
