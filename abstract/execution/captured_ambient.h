// CapturedAmbient: carries a thread's ambient state to a worker.
#pragma once

#include <spool/abstract/ambient.h>
#include <spool/abstract/cancellation.h>
#include <spool/base/platform/floating_point_mode.h>

#include <absl/functional/function_ref.h>

namespace spool::internal {

// The placement, the cancellation tokens and the floating-point mode of the thread that made it. The rest of the
// ambient state refers to that thread's stack, and stays behind.
class CapturedAmbient {
 public:
  CapturedAmbient();

  // Calls `work` on this thread, under the captured state and in the default context.
  void Run(absl::FunctionRef<void()> work) const;

 private:
  Device device_;
  std::optional<PlacementPolicy> policy_;
  CancellationTokens tokens_;
  FloatingPointMode mode_;
};

}  // namespace spool::internal
