// Ambient: the state that a thread's ops run under, which scopes set and restore.
#pragma once

#include <spool/abstract/device.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace spool {

class AbstractContext;
class CancellationToken;

// Which public function an op works for, so that errors name what the user called.
struct Origin {
  // A string with static storage, or null for an op that was called directly.
  const char* function = nullptr;
  // Whether the op is part of that function's derivative.
  bool derivative = false;
  // Where that function's arguments are, and so where it makes its own constants. It may be no device.
  Device device = {};
  // The path of the innermost layer that is being called, with static storage, or null.
  const char* layer = nullptr;

  // This origin, on another device.
  Origin On(Device other) const { return {function, derivative, other, layer}; }
};

// "MseLoss", "derivative of MseLoss", or "layer blocks.3.out: Linear".
std::string ToString(const Origin& origin);

// What happens to an op whose inputs are on several devices. If they are copied, it runs where the largest is.
enum class PlacementPolicy : uint8_t {
  kRefuse,
  kCopyAndWarn,  // On stderr.
  kCopy,
};

namespace internal {

class CaptureLog;
class Deferral;
class FlagLog;
struct Reroute;
class StatisticsLog;
class HandleMap;
class Transaction;

using CancellationTokens = std::vector<CancellationToken>;

// What a device may save on a Cast. None of it changes a result.
struct CastHints {
  // A cast from f16 or bf16 to f32 may wait until its result is read. If that is only cast back, it never runs.
  bool may_wait = false;
  // Earlier results in the same dtype, by their inputs.
  HandleMap* earlier = nullptr;
};

struct Ambient {
  // Null stands for the default context.
  AbstractContext* context = nullptr;
  Origin origin;
  // The device of the innermost DeviceScope, and the policy of the innermost PlacementPolicyScope.
  Device device;
  std::optional<PlacementPolicy> policy;
  // The tokens of all the CancellationScopes, or null if there are none.
  const CancellationTokens* tokens = nullptr;
  // Where the uses of flags go while a function is traced.
  FlagLog* flag_log = nullptr;
  // Where the tensors and variables go that a function uses while Compile traces it.
  CaptureLog* capture_log = nullptr;
  // Where running statistics go that are assigned during an optimizer's step.
  StatisticsLog* statistics_log = nullptr;
  // How many SealedScopes there are.
  int seals = 0;
  // The decorators that are calling the functions of an op, innermost first.
  const Reroute* reroutes = nullptr;
  // The innermost Transaction, whose variables' values updates may write over.
  Transaction* transaction = nullptr;
  CastHints cast_hints = {};
  // Where a device lists the maps that it puts off, if it may.
  Deferral* deferral = nullptr;
};

extern constinit thread_local Ambient ambient;

class OriginScope {
 public:
  explicit OriginScope(Origin origin) : outer_(std::exchange(ambient.origin, origin)) {}
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;
  ~OriginScope() { ambient.origin = outer_; }

 private:
  Origin outer_;
};

}  // namespace internal
}  // namespace spool
