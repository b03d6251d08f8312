// RemoteContext: the client's stand-in for one device of a server.
#pragma once

#include <spool/backends/device/device_context.h>
#include <spool/devices/remote/client.h>
#include <spool/devices/remote/protocol.h>
#include <spool/devices/remote/remote_target.h>

namespace spool::internal::remote {

// Like other devices it lasts as long as the process, though its link may not. A variable's cell stays with the client,
// and holds a RemoteHandle.
class RemoteContext final : public DeviceContext {
 public:
  static constexpr Kind kKind{"RemoteContext", &DeviceContext::kKind};
  static bool classof(const AbstractContext* context) { return &context->kind() == &kKind; }

  // `position` is that of the device in the server's offer.
  RemoteContext(Device name, std::shared_ptr<Link> link, int64_t position);

  Link& link() const { return *link_; }
  int64_t position() const { return position_; }
  bool ServerHas(const OpDef& op) const;

  OperationPtr CreateOperation() override;
  const Target* target() const override { return &target_; }
  absl::StatusOr<Tensor> CopyFromHost(const TensorSpec& spec, const void* elements) override;
  absl::StatusOr<Tensor> CopyFromDevice(const AbstractTensorHandle& source) override;

  // These are those of the server's device, and zeros once it is lost.
  MemoryStats memory() const override { return OnMemory(kOnlyReport); }
  void ResetPeakMemory() override { OnMemory(kResetPeak); }
  void ReleaseCachedMemory() override { OnMemory(kReleaseCache); }
  void SetMemoryLimit(int64_t bytes) override { OnMemory(kSetLimit, bytes); }
  absl::Status Wait() override;

 private:
  MemoryStats OnMemory(MemoryAction action, int64_t bytes = 0) const;

  std::shared_ptr<Link> link_;
  int64_t position_;
  RemoteTarget target_{*this};
};

}  // namespace spool::internal::remote
