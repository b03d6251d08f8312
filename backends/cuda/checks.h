// Errors that only a kernel can find, such as a bad index, without the host waiting for each.
//
// A kernel that may find one gets a slot in device memory. That check is pending on its results, and on everything
// that is computed from them. The host looks at all the slots when such a value is read, or they run out.
#pragma once

#include <spool/abstract/ambient.h>
#include <spool/abstract/tensor.h>
#include <spool/backends/cuda/kernels/update.h>
#include <spool/backends/cuda/staging.h>

#include <array>
#include <functional>
#include <memory>
#include <vector>

namespace spool::internal::cuda {

// What an error will say.
struct Site {
  Origin origin;
  // Gets the value that the kernel refused.
  std::function<absl::Status(int64_t)> describe;
};
using Sites = std::shared_ptr<const std::vector<Site>>;

// The slots that are handed out between two looks.
struct CheckRound {
  bool settled = false;
  // By slot, until it is settled.
  std::vector<Sites> sites;
  // In the order of their slots.
  std::vector<std::pair<int, Tensor>> errors;
};

// The checks that a value depends on.
struct PendingChecks {
  explicit operator bool() const { return round != nullptr; }
  bool Has(int slot) const { return (slots[slot / 32] >> slot % 32 & 1) != 0; }
  // The first error among them, or an undefined tensor if there is none so far.
  Tensor Error() const;
  // Leaves out settled ones, which must have no error.
  void Add(const PendingChecks& other);

  std::shared_ptr<const CheckRound> round;
  std::array<uint32_t, kMaxChecks / 32> slots = {};
};

class Checks {
 public:
  absl::Status Start(cudaStream_t stream);

  bool full() const { return round_->sites.size() == kMaxChecks; }
  // Takes a slot, of which there must be one left, and adds it to `pending`. The kernel's site is the first of `sites`.
  Check Add(Sites sites, PendingChecks& pending);
  // For a kernel in a CUDA graph, which has a fault of its own.
  Check In(Fault* fault, int site) const { return {fault, site, alarm_on_device_}; }
  const Fault* faults() const { return faults_; }

  // Waits for the stream, and starts a new round. If the device has failed, so has every check.
  absl::Status Settle(Staging& staging);

 private:
  absl::Status Clear();

  cudaStream_t stream_ = nullptr;
  Fault* faults_ = nullptr;
  int* alarm_ = nullptr;
  int* alarm_on_device_ = nullptr;
  std::shared_ptr<CheckRound> round_ = std::make_shared<CheckRound>();
};

}  // namespace spool::internal::cuda
