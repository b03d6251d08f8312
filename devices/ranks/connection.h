// Connection: one rank's end of a transport, with the thread and the deadline of its collectives.
#pragma once

#include <spool/devices/async/work_queue.h>
#include <spool/devices/ranks/ranks.h>
#include <spool/devices/ranks/transport.h>

#include <chrono>
#include <memory>
#include <string>

namespace spool::internal {

class Connection final : public Ranks {
 public:
  static constexpr Kind kKind{"Connection", &Ranks::kKind};
  static bool classof(const Resource* resource) { return &resource->kind() == &kKind; }

  Connection(std::unique_ptr<Transport> transport, std::chrono::milliseconds timeout);

  std::string Describe() const override;
  void Abandon(const absl::Status& cause) override;
  int rank() const override { return transport_->rank(); }
  int size() const override { return transport_->size(); }
  Tensor RankTensor() const override;
  absl::Status status() const override;
  void Abort(const std::string& reason) override;
  absl::Status CheckHealth(std::chrono::milliseconds timeout) override;

  // Polls `carrier` until it is ready. From then on, the tensors on `device` go through it. No collective may be under
  // way.
  absl::Status Attach(Device device, std::unique_ptr<Carrier> carrier);
  // Where the tensors of an exchange must be, for a collective on `device`.
  Device PlaceFor(Device device) const { return device == carried_ ? device : Device::Cpu(); }

  Transport& transport() { return *transport_; }
  std::chrono::milliseconds timeout() const { return timeout_; }
  // What ConnectDevices has made. It goes before the transport does.
  std::shared_ptr<void>& remote_devices() { return remote_devices_; }

  WorkQueue& queue() { return queue_; }
  // For the queue's thread. Undefined until a collective has failed.
  Tensor& first_error() { return first_error_; }

  // For the queue's thread. Checks that every rank has the same `description`, and then carries out the exchange. Any
  // failure breaks the connection.
  absl::Status Run(const std::string& description, const Exchange& exchange);

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status Agree(const std::string& description, Clock::time_point deadline);
  absl::Status Carry(Carrier& carrier, const Exchange& exchange, Clock::time_point deadline);
  absl::Status Await(Carrier& carrier, Clock::time_point deadline);
  void PingAll();
  absl::Status CheckNoneHasLeft() const;
  // Says who is holding up an exchange, from the answers to a ping.
  std::string WhoIsLate(Clock::time_point pinged) const;

  std::unique_ptr<Transport> transport_;
  std::chrono::milliseconds timeout_;
  Device carried_;
  std::unique_ptr<Carrier> carrier_;
  Tensor first_error_;
  std::shared_ptr<void> remote_devices_;
  // Last, so that its jobs finish while the rest is still there.
  WorkQueue queue_{SIZE_MAX};
};

}  // namespace spool::internal
