#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/placement.h>
#include <spool/devices/collectives.h>
#include <spool/devices/communicator.h>
#include <spool/devices/ranks/connection.h>
#include <spool/ops/create.h>

namespace spool {

Communicator::Communicator(std::unique_ptr<internal::Transport> transport, const CommunicatorOptions& options) {
  if (transport != nullptr) ranks_ = std::make_shared<internal::Connection>(std::move(transport), options.timeout);
}

int Communicator::rank() const { return ranks_ != nullptr ? ranks_->rank() : 0; }

int Communicator::size() const { return ranks_ != nullptr ? ranks_->size() : 1; }

absl::Status Communicator::status() const { return ranks_ != nullptr ? ranks_->status() : absl::OkStatus(); }

void Communicator::Abort(const std::string& reason) const {
  if (ranks_ != nullptr) ranks_->Abort(reason);
}

absl::Status Communicator::CheckHealth(std::chrono::milliseconds timeout) const {
  return ranks_ != nullptr ? ranks_->CheckHealth(timeout) : absl::OkStatus();
}

absl::Status Communicator::Barrier() const {
  const DeviceScope on_host(Device::Cpu());
  const internal::PublicCall call("Barrier");
  return AllReduce(Zeros({}), *this).status();
}

}  // namespace spool
