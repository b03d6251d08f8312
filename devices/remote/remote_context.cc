#include <spool/backends/device/allocator.h>
#include <spool/base/message.h>
#include <spool/devices/remote/command.h>
#include <spool/devices/remote/remote_context.h>
#include <spool/devices/remote/remote_handle.h>
#include <spool/graph/graph_ops.h>
#include <spool/ops/op_list.h>

#include <new>

namespace spool::internal::remote {
namespace {

absl::StatusOr<Tensor> QueueForOne(Command& command, const TensorSpec& spec, bool urgent = false) {
  Tensor result;
  SPOOL_RETURN_IF_ERROR(command.Queue({spec}, {&result, 1}, urgent));
  return result;
}

absl::StatusOr<Tensor> Upload(const RemoteContext& context, const TensorSpec& spec,
                              absl::FunctionRef<absl::Status(Encoder&)> put_elements) try {
  Command upload(context, kUpload);
  upload.Put(spec);
  SPOOL_RETURN_IF_ERROR(put_elements(upload));
  return QueueForOne(upload, spec);
} catch (const std::bad_alloc&) {
  return OutOfMemory(spec);
}

}  // namespace

RemoteContext::RemoteContext(Device name, std::shared_ptr<Link> link, int64_t position)
    : DeviceContext(kKind, name, nullptr), link_(std::move(link)), position_(position) {}

bool RemoteContext::ServerHas(const OpDef& op) const {
  if (op.id < ops::kNumBuiltInOps || link_->offer().ops.contains(op.name)) return true;
  // This finds the ops of this process's plugins too, which the server may lack.
  return FindGraphOp(op.name) == &op && ops::Find(op.name) == nullptr;
}

absl::StatusOr<Tensor> RemoteContext::CopyFromHost(const TensorSpec& spec, const void* elements) {
  SPOOL_RETURN_IF_ERROR(CheckShape(spec.shape));
  return Upload(*this, spec, [&](Encoder& out) {
    out.bytes() += std::string_view(static_cast<const char*>(elements), spec.shape.Product() * SizeOf(spec.dtype));
    return absl::OkStatus();
  });
}

absl::StatusOr<Tensor> RemoteContext::CopyFromDevice(const AbstractTensorHandle& source) {
  const auto* stored = dyn_cast<RemoteHandle>(&source);
  const Link* from = stored != nullptr ? &stored->context().link() : nullptr;
  if (from == nullptr || &from->client() != &link_->client())
    return Upload(*this, source.spec(), [&](Encoder& out) { return out.PutElements(source); });
  if (from == link_.get()) {
    Command copy(*this, kCopy);
    copy.PutOperand(source);
    return QueueForOne(copy, source.spec());
  }

  // The sender's command leaves first, so no server waits for one that is still held back here.
  const int64_t ticket = link_->client().NewTicket();
  Command send(stored->context(), kSend);
  send.PutOperand(source);
  send.Put(int64_t{link_->rank()});
  send.Put(ticket);
  SPOOL_RETURN_IF_ERROR(send.Queue(0, /*urgent=*/true).status());
  Command receive(*this, kReceive);
  receive.Put(int64_t{from->rank()});
  receive.Put(ticket);
  return QueueForOne(receive, source.spec(), /*urgent=*/true);
}

absl::Status RemoteContext::Wait() {
  return Command(*this, kWait).Ask([](Decoder&) {});
}

MemoryStats RemoteContext::OnMemory(MemoryAction action, int64_t bytes) const {
  Command command(*this, kMemory);
  command.Put(action);
  command.Put(bytes);
  MemoryStats stats;
  command.Ask([&](Decoder& in) { stats = {in.GetInteger(), in.GetInteger(), in.GetInteger()}; }).IgnoreError();
  return stats;
}

}  // namespace spool::internal::remote
