#include <spool/abstract/error.h>
#include <spool/base/static_mutex.h>
#include <spool/devices/ranks/connection.h>
#include <spool/devices/registry.h>
#include <spool/devices/remote/remote_context.h>
#include <spool/devices/remote_devices.h>

#include <algorithm>

namespace spool {
namespace internal::remote {
namespace {

// What a connection keeps of its client. Tensors may outlive it.
struct Connected {
  ~Connected() {
    for (const RemoteContext* context : contexts) ForgetDevice(*context);
    client->Close();
  }

  std::shared_ptr<Client> client;
  std::vector<RemoteContext*> contexts = {};
};

// "rank1/cpu:0", or "rank1.2/cpu:0" if another communicator's device has that name.
Device UnusedName(int rank, const std::string& served) {
  Device name = Text("rank", rank, "/", served);
  for (int copy = 2; FindKnownDevice(name) != nullptr; ++copy) name = Text("rank", rank, ".", copy, "/", served);
  return name;
}

absl::Status AddDevicesOf(Connected& connected) {
  static constinit StaticMutex mutex;
  static auto* const all = new std::vector<const RemoteContext*>;
  const std::lock_guard lock(mutex);
  if (!connected.contexts.empty()) return absl::OkStatus();
  for (Link& link : connected.client->links()) {
    for (int64_t position = 0; position < std::ssize(link.offer().devices); ++position) {
      auto* context = new RemoteContext(UnusedName(link.rank(), link.offer().devices[position]),
                                        {connected.client, &link}, position);
      all->push_back(connected.contexts.emplace_back(context));
      SPOOL_RETURN_IF_ERROR(AddDevice(*context));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Device>> Connect(const Communicator& world) {
  if (world.rank() != kClientRank) return Invalid("only rank 0 can be the client, and this is rank ", world.rank());
  std::vector<Device> devices;
  if (world.size() == 1) return devices;
  auto* connection = dyn_cast<Connection>(world.ranks().get());
  if (connection == nullptr) return Invalid("cannot connect ", world.ranks()->Describe());

  std::shared_ptr<void>& kept = connection->remote_devices();
  if (kept == nullptr)
    kept.reset(new Connected{std::make_shared<Client>(connection->transport(), connection->timeout())});
  Connected& connected = *static_cast<Connected*>(kept.get());
  if (connected.contexts.empty()) SPOOL_RETURN_IF_ERROR(connected.client->AwaitOffers());
  SPOOL_RETURN_IF_ERROR(AddDevicesOf(connected));
  for (const RemoteContext* context : connected.contexts) devices.push_back(context->device());
  return devices;
}

}  // namespace
}  // namespace internal::remote

absl::StatusOr<std::vector<Device>> ConnectDevices(const Communicator& world) {
  absl::StatusOr<std::vector<Device>> devices = internal::remote::Connect(world);
  return devices.ok() ? std::move(devices) : ReportError(internal::Prefixed("ConnectDevices", devices.status()));
}

RemoteTraffic TrafficOf(Device device) {
  const auto* context = dyn_cast<internal::remote::RemoteContext>(internal::FindKnownDevice(device));
  return context != nullptr ? context->link().traffic() : RemoteTraffic();
}

}  // namespace spool
