// Remembers which public function the running ops work for, so that errors name what the user called.
#pragma once

#include <spool/abstract/tensor.h>

#include <absl/status/status.h>

#include <string>

namespace spool {

struct Origin {
  // A string with static storage, or null for an op that was called directly.
  const char* function = nullptr;
  // Whether the op is part of that function's derivative.
  bool derivative = false;
  // Where that function's arguments are, and so where it makes its own constants. It may be no device.
  Device device = {};
};

// "MseLoss", or "derivative of MseLoss".
std::string ToString(const Origin& origin);

namespace internal {

extern constinit thread_local Origin current_origin;

class OriginScope {
 public:
  explicit OriginScope(Origin origin) : outer_(std::exchange(current_origin, origin)) {}
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;
  ~OriginScope() { current_origin = outer_; }

 private:
  Origin outer_;
};

}  // namespace internal
}  // namespace spool
