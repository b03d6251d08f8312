// An op that holds up its thread until the test lets it through.
#pragma once

#include <atomic>
#include <thread>

#include "tests/expect.h"

namespace spool {

// There is one at a time. It opens when it goes, so that a failed test does not hang.
class Gate {
 public:
  Gate() { open_ = false, reached_ = 0; }
  ~Gate() { Open(); }

  static void Open() { open_ = true; }
  static void AwaitArrivals(int count) {
    while (reached_ < count) std::this_thread::yield();
  }

  // Gives the f64 `x`, once the gate is open or the op is cancelled.
  static Tensor Pass(const Tensor& x) {
    static constexpr CpuKernel kKernel{Run};
    static constexpr GradientRule kRule{Reads::kNothing, [](const Step& s) { return s.g(); }};
    static constexpr OpDef kOp{
        .name = "Gate", .shape_rule = SameAsInputShape, .cpu_kernel = &kKernel, .gradient = &kRule};
    return OpCall(kOp, x).Run();
  }

 private:
  // A negative first element fails at once instead.
  static absl::Status Run(const CpuKernelCall& call) {
    if (call.in<double>(0)[0] < 0) return absl::InvalidArgumentError("got a negative number");
    for (++reached_; !open_; std::this_thread::yield()) {
      if (CancellationRequested()) return absl::CancelledError("cancelled");
    }
    std::copy_n(call.in<double>(0), call.output().size(), call.out<double>());
    return absl::OkStatus();
  }

  static inline std::atomic<bool> open_;
  static inline std::atomic<int> reached_;
};

}  // namespace spool
