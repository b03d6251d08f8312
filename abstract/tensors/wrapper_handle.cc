#include <spool/abstract/ambient.h>
#include <spool/abstract/wrapper_handle.h>
#include <spool/base/static_mutex.h>

#include <mutex>

namespace spool {
namespace {

constinit internal::StaticMutex beacon_mutex;
constinit uint64_t last_serial = 0;

}  // namespace

constinit internal::Trace::Beacon* internal::Trace::spare_beacons_ = nullptr;

internal::Trace::Trace() {
  const std::lock_guard lock(beacon_mutex);
  beacon_ = spare_beacons_ != nullptr ? std::exchange(spare_beacons_, spare_beacons_->next_spare) : new Beacon;
  serial_ = ++last_serial;
  beacon_->serial.store(serial_, std::memory_order_relaxed);
}

void internal::Trace::End() {
  if (ended()) return;
  const std::lock_guard lock(beacon_mutex);
  beacon_->serial.store(0, std::memory_order_relaxed);
  beacon_->next_spare = std::exchange(spare_beacons_, beacon_);
}

absl::Status internal::WrapperHandle::CopyToHost(void* destination) const {
  return internal::ambient.seals > 0 && !left_over() ? StrayError() : value_.handle()->CopyToHost(destination);
}

internal::SealedScope::SealedScope() { ++ambient.seals; }

internal::SealedScope::~SealedScope() { --ambient.seals; }

}  // namespace spool
