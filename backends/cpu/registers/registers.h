// Registers: room for some doubles while a kernel runs.
#pragma once

#include <spool/backends/cpu/cpu_device.h>

#include <optional>

namespace spool::internal {

// A few are on the stack, since the allocator would take a tenth of the time of a small program.
class Registers {
 public:
  Registers(const CpuDevice& device, int64_t count) {
    if (count > kOnStack) data_ = allocated_.emplace(device, 1, count)[0];
  }
  Registers(const Registers&) = delete;
  Registers& operator=(const Registers&) = delete;

  // Null if memory has run out, which the status then says.
  double* data() const { return data_; }
  absl::Status status() const { return allocated_.has_value() ? allocated_->status() : absl::OkStatus(); }

 private:
  static constexpr int64_t kOnStack = 512;

  alignas(64) double on_stack_[kOnStack];
  double* data_ = on_stack_;
  std::optional<Scratch<double>> allocated_;
};

}  // namespace spool::internal
