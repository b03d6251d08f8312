#include <spool/abstract/error.h>
#include <spool/backends/cuda/checks.h>

namespace spool::internal::cuda {
namespace {

constexpr int64_t kFaultBytes = kMaxChecks * sizeof(Fault);

}  // namespace

Tensor PendingChecks::Error() const {
  if (round == nullptr) return {};
  for (const auto& [slot, error] : round->errors) {
    if (Has(slot)) return error;
  }
  return {};
}

void PendingChecks::Add(const PendingChecks& other) {
  if (!other || other.round->settled) return;
  round = other.round;
  for (size_t i = 0; i < slots.size(); ++i) slots[i] |= other.slots[i];
}

absl::Status Checks::Start(cudaStream_t stream) {
  stream_ = stream;
  if (faults_ == nullptr)
    SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaMalloc, reinterpret_cast<void**>(&faults_), kFaultBytes));
  if (alarm_ == nullptr) {
    SPOOL_RETURN_IF_ERROR(
        SPOOL_CUDA(cudaHostAlloc, reinterpret_cast<void**>(&alarm_), sizeof(int), cudaHostAllocMapped));
  }
  SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaHostGetDevicePointer, reinterpret_cast<void**>(&alarm_on_device_), alarm_, 0));
  return Clear();
}

absl::Status Checks::Clear() {
  *alarm_ = 0;
  return SPOOL_CUDA(cudaMemsetAsync, faults_, 0, kFaultBytes, stream_);
}

Check Checks::Add(Sites sites, PendingChecks& pending) {
  const size_t slot = round_->sites.size();
  round_->sites.push_back(std::move(sites));
  pending.round = round_;
  pending.slots[slot / 32] |= uint32_t{1} << slot % 32;
  return In(faults_ + slot, 0);
}

absl::Status Checks::Settle(Staging& staging) {
  absl::Status device = SPOOL_CUDA(cudaStreamSynchronize, stream_);
  if (round_->sites.empty()) return device;
  std::array<Fault, kMaxChecks> faults = {};
  if (device.ok() && *alarm_ != 0) {
    device = staging.Download(faults.data(), faults_, kFaultBytes);
    device.Update(Clear());
  }

  const std::shared_ptr<CheckRound> round = std::exchange(round_, std::make_shared<CheckRound>());
  round->settled = true;
  const std::vector<Sites> sites = std::move(round->sites);
  for (int slot = 0; slot < std::ssize(sites); ++slot) {
    const Fault& fault = faults[slot];
    if (device.ok() && fault.site == 0) continue;
    const Site& site = (*sites[slot])[device.ok() ? fault.site - 1 : 0];
    absl::Status error = Prefixed(ToString(site.origin), device.ok() ? site.describe(fault.value) : device);
    round->errors.emplace_back(slot, MakeTensor<ErrorHandle>(std::move(error), /*seen=*/true));
  }
  // The handler may throw, so it sees the errors only when all are in place.
  for (auto& [slot, error] : round->errors) {
    if (device.ok()) error = ErrorTensor(error.status());
  }
  return device;
}

}  // namespace spool::internal::cuda
