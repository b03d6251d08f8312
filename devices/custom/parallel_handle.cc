#include <spool/base/message.h>
#include <spool/devices/custom/parallel_handle.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace spool::internal {

absl::StatusOr<Tensor> ParallelHandle::Make(Device device, TensorList parts) {
  TensorSpec spec = parts[0].spec();
  for (const Tensor& part : parts) {
    if (part.dtype() != spec.dtype || part.rank() != spec.shape.size()) {
      return Invalid("the parts of a tensor on ", device.name(), " need one dtype and rank, but got ", parts[0],
                     " and ", part);
    }
    for (int axis = 0; axis < part.rank(); ++axis) {
      if (part.dim(axis) != spec.shape[axis]) spec.shape[axis] = -1;
    }
  }
  return MakeTensor<ParallelHandle>(spec, device, std::move(parts));
}

ParallelHandle::ParallelHandle(const TensorSpec& spec, Device device, TensorList parts)
    : AbstractTensorHandle(kKind, spec, device), parts_(std::move(parts)) {
  if (spec.shape.Contains(-1)) MarkRagged();
}

absl::Status ParallelHandle::status() const { return JoinParts(parts_); }

bool ParallelHandle::pending() const { return std::ranges::any_of(parts_, IsPending); }

absl::Status ParallelHandle::CopyToHost(void* destination) const {
  SPOOL_RETURN_IF_ERROR(status());
  if (size() < 0) return Invalid("the parts of ", spec(), " differ in size; Unpack it");
  if (size() == 0) return absl::OkStatus();
  SPOOL_RETURN_IF_ERROR(parts_[0].handle()->CopyToHost(destination));
  PooledVector<char> other(size() * SizeOf(dtype()));
  for (const Tensor& part : absl::MakeSpan(parts_).subspan(1)) {
    SPOOL_RETURN_IF_ERROR(part.handle()->CopyToHost(other.data()));
    if (std::memcmp(other.data(), destination, other.size()) == 0) continue;
    return absl::FailedPreconditionError(Text(spec(), " has another value on ", part.device().name(), " than on ",
                                              parts_[0].device().name(), "; Unpack it, or AllReduce it"));
  }
  return absl::OkStatus();
}

absl::Status JoinParts(absl::Span<const Tensor> parts) {
  absl::Status real;
  absl::Status echo;
  for (const Tensor& part : parts) {
    const absl::Status status = part.status();
    if (status.ok()) continue;
    (absl::IsCancelled(status) || absl::IsAborted(status) ? echo : real)
        .Update(part.device() ? absl::Status(status.code(), Text(status.message(), " (on ", part.device().name(), ")"))
                              : status);
  }
  return real.ok() ? echo : real;
}

}  // namespace spool::internal
