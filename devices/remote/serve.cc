// A server's loop: it takes the client's batches, and the tensors that other servers send.
#include <spool/abstract/cancellation.h>
#include <spool/abstract/error.h>
#include <spool/devices/ranks/connection.h>
#include <spool/devices/registry.h>
#include <spool/devices/remote/heartbeat.h>
#include <spool/devices/remote/remote_context.h>
#include <spool/devices/remote/worker.h>
#include <spool/devices/remote_devices.h>
#include <spool/ops/op_list.h>

#include <absl/cleanup/cleanup.h>

#include <deque>

namespace spool {
namespace internal::remote {
namespace {

class Server final : public Worker::Network {
 public:
  explicit Server(Connection& connection) : transport_(connection.transport()) {
    for (int rank = 0; rank < size(); ++rank) heartbeats_.emplace_back(transport_, rank, connection.timeout());
  }

  absl::Status Run(const ServeOptions& options) {
    Worker worker(*this, Offer(options), options.ops);
    while (true) {
      const absl::Status arrived = AwaitFrom(kClientRank, [this] { return !batches_.empty(); });
      // Nobody is left to read what the other batches would compute.
      if (absl::IsUnavailable(arrived)) return absl::OkStatus();
      SPOOL_RETURN_IF_ERROR(arrived);
      const std::string batch = std::move(batches_.front());
      batches_.pop_front();
      if (const absl::Status ran = worker.Run(batch); !ran.ok())
        return Prefixed("the client's message is not sound", ran);
      Tell(kBatchDone);
    }
  }

  void Tell(Report report, const absl::Status& status = absl::OkStatus()) {
    Encoder message;
    message.Put(report);
    if (report == kEnded) PutStatus(message, status);
    Send(kClientRank, std::move(message.bytes()));
  }

  int size() const override { return transport_.size(); }
  void Send(int to, std::string bytes) override { transport_.Send(to, std::move(bytes)); }

  void Drop(int rank) override { transport_.Drop(rank); }

  absl::StatusOr<std::string> Await(int from, int64_t ticket) override {
    SPOOL_RETURN_IF_ERROR(AwaitFrom(from, [&] { return sent_.contains(ticket); }));
    return std::move(sent_.extract(ticket).mapped());
  }

 private:
  std::vector<DeviceContext*> Offer(const ServeOptions& options) {
    std::vector<DeviceContext*> devices;
    for (const Device name : ListDevices()) {
      auto* device = dyn_cast<DeviceContext>(FindKnownDevice(name));
      if (device != nullptr && !isa<RemoteContext>(device)) devices.push_back(device);
    }
    std::vector<const OpDef*> own = AddedOps();
    std::ranges::copy_if(options.ops, std::back_inserter(own), [](const OpDef* op) { return op != nullptr; });
    Encoder offer;
    offer.Put(kOffer);
    offer.Put(kProtocolVersion);
    offer.PutSize(devices);
    for (const DeviceContext* device : devices) offer.Put(device->device().name());
    offer.PutSize(own);
    for (const OpDef* op : own) offer.Put(op->name);
    Send(kClientRank, std::move(offer.bytes()));
    return devices;
  }

  // Takes messages until `done`, for as long as `rank` and the client are there.
  absl::Status AwaitFrom(int rank, absl::FunctionRef<bool()> done) {
    while (true) {
      if (ended_.ok()) ended_ = CancellationRequested() ? WasCancelled() : heartbeats_[kClientRank].Check();
      SPOOL_RETURN_IF_ERROR(ended_);
      if (done()) return absl::OkStatus();
      std::optional<Message> message = transport_.Receive(/*wait=*/true);
      if (!message.has_value()) {
        if (rank != kClientRank) SPOOL_RETURN_IF_ERROR(heartbeats_[rank].Check());
      } else if (message->from == kClientRank) {
        batches_.push_back(std::move(message->bytes));
      } else {
        const int64_t ticket = Decoder(message->bytes).GetInteger();
        sent_[ticket] = std::move(message->bytes);
      }
    }
  }

  Transport& transport_;
  std::vector<Heartbeat> heartbeats_;
  absl::Status ended_;
  std::deque<std::string> batches_;
  // What other servers have sent, by ticket.
  std::map<int64_t, std::string> sent_;
};

absl::Status Serve(const Communicator& world, const ServeOptions& options) {
  auto* connection = dyn_cast<Connection>(world.ranks().get());
  if (world.rank() == kClientRank || connection == nullptr) return Invalid("rank 0 is the client, and cannot serve");
  Server server(*connection);
  absl::Status served = absl::UnknownError("an exception was thrown");
  const absl::Cleanup tell = [&] {
    if (served.ok()) return;
    server.Tell(kEnded, served);
    // It may be this rank that is cut off, so it waits for none of the others at the end.
    for (int rank = 0; rank < world.size() && absl::IsDeadlineExceeded(served); ++rank) {
      if (rank != world.rank()) server.Drop(rank);
    }
  };
  served = server.Run(options);
  return absl::Status(served);
}

}  // namespace
}  // namespace internal::remote

absl::Status ServeDevices(const Communicator& world, const ServeOptions& options) {
  const absl::Status served = internal::remote::Serve(world, options);
  return served.ok() ? served : ReportError(internal::Prefixed("ServeDevices", served));
}

}  // namespace spool
