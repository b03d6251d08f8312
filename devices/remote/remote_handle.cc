#include <spool/abstract/error.h>
#include <spool/devices/remote/command.h>
#include <spool/devices/remote/remote_context.h>
#include <spool/devices/remote/remote_handle.h>

#include <algorithm>

namespace spool::internal::remote {

RemoteHandle::RemoteHandle(const RemoteContext& context, const TensorSpec& spec, int64_t id, Tensor keeper)
    : AbstractTensorHandle(kKind, spec, context.device()), context_(context), id_(id), keeper_(std::move(keeper)) {}

RemoteHandle::~RemoteHandle() {
  if (owns_id()) context_.link().Free(id_);
}

bool RemoteHandle::is_small() const {
  constexpr int64_t kSmallBytes = 4096;
  return size() * SizeOf(dtype()) <= kSmallBytes;
}

absl::Status RemoteHandle::status() const {
  if (sound_) return absl::OkStatus();
  std::unique_lock lock(mutex_);
  if (sound_ || !error_.ok()) return error_;
  elements_.resize(is_small() ? size() * SizeOf(dtype()) : 0);
  absl::Status fetched = Fetch(is_small() ? elements_.data() : nullptr);
  sound_ = fetched.ok();
  // Being cancelled says nothing about the tensor.
  if (fetched.ok() || absl::IsCancelled(fetched)) return fetched;
  error_ = fetched;
  lock.unlock();
  return ReportError(std::move(fetched));
}

absl::Status RemoteHandle::CopyToHost(void* destination) const {
  if (!is_small()) return Fetch(destination);
  SPOOL_RETURN_IF_ERROR(status());
  std::ranges::copy(elements_, static_cast<char*>(destination));
  return absl::OkStatus();
}

absl::Status RemoteHandle::Fetch(void* destination) const {
  Command read(context_, kRead);
  read.PutOperand(*this);
  read.Put(destination != nullptr);
  return read.Ask([&](Decoder& reply) {
    if (destination == nullptr) return;
    if (reply.GetSpec() != spec()) reply.Fail(Invalid("the server's tensor is not ", spec()));
    std::ranges::copy(reply.GetElements(spec()), static_cast<char*>(destination));
  });
}

Tensor RemoteHandle::Alias(const Tensor& keeper) const {
  return MakeTensor<RemoteHandle>(context_, spec(), id_, keeper);
}

}  // namespace spool::internal::remote
