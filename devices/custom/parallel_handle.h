// The handle of a tensor on a parallel device.
#pragma once

#include <spool/abstract/tensor.h>

#include <absl/status/statusor.h>
#include <absl/types/span.h>

namespace spool::internal {

class ParallelHandle final : public AbstractTensorHandle {
 public:
  static constexpr Kind kKind{"ParallelHandle"};
  static bool classof(const AbstractTensorHandle* handle) { return &handle->kind() == &kKind; }

  // The parts, which may be pending, must agree in dtype and rank.
  static absl::StatusOr<Tensor> Make(Device device, TensorList parts);

  ParallelHandle(const TensorSpec& spec, Device device, TensorList parts);

  const TensorList& parts() const { return parts_; }

  absl::Status status() const override;
  bool pending() const override;
  // Only if the parts are the same, bit for bit.
  absl::Status CopyToHost(void* destination) const override;
  Tensor Alias(const Tensor&) const override { return MakeTensor<ParallelHandle>(spec(), device(), parts_); }

 private:
  TensorList parts_;
};

// Waits for all the parts of one result. Gives the first error that is more than the echo of another, with its device.
absl::Status JoinParts(absl::Span<const Tensor> parts);

}  // namespace spool::internal
