#include <spool/abstract/error.h>
#include <spool/base/message.h>
#include <spool/base/static_mutex.h>
#include <spool/devices/default_context.h>
#include <spool/devices/registry.h>

#include <algorithm>
#include <atomic>
#include <mutex>

namespace spool {
namespace {

// Entries are never removed, only emptied, so the list is read without a lock.
struct Known {
  Device name;
  std::atomic<AbstractContext*> context;
  Known* next;
};

constinit std::atomic<Known*> newest_known = nullptr;
constinit internal::StaticMutex registry_mutex;

Known* EntryFor(Device device) {
  Known* known = newest_known;
  while (known != nullptr && known->name != device) known = known->next;
  return known;
}

// Needs the mutex.
void Enter(AbstractContext& device) {
  if (Known* known = EntryFor(device.DefaultDevice())) {
    known->context = &device;
  } else {
    newest_known = new Known{device.DefaultDevice(), &device, newest_known};
  }
}

}  // namespace

AbstractContext* internal::FindKnownDevice(Device device) {
  if (device == Device::Cpu()) return &DefaultCpu();
  const Known* known = EntryFor(device);
  return known != nullptr ? known->context.load() : nullptr;
}

void internal::ForgetDevice(const AbstractContext& device) {
  const std::lock_guard lock(registry_mutex);
  for (Known* known = newest_known; known != nullptr; known = known->next) {
    if (known->context == &device) known->context = nullptr;
  }
}

bool internal::KnowsOtherDevices() { return newest_known.load(std::memory_order_relaxed) != nullptr; }

std::vector<Device> ListDevices() {
  std::vector<Device> devices;
  for (const Known* known = newest_known; known != nullptr; known = known->next) {
    if (known->context != nullptr) devices.push_back(known->name);
  }
  devices.push_back(Device::Cpu());
  std::ranges::reverse(devices);
  return devices;
}

absl::StatusOr<std::vector<Device>> EnableCpus(int count, int threads) {
  constexpr int kMaxCpus = 1024;
  if (count < 1 || count > kMaxCpus || threads < 1) {
    return ReportError(internal::Invalid("EnableCpus: needs 1 to ", kMaxCpus, " devices of at least 1 thread, not ",
                                         count, " of ", threads));
  }
  std::vector<Device> devices;
  const std::lock_guard lock(registry_mutex);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    if (internal::FindKnownDevice(devices.emplace_back(internal::Text("cpu:", ordinal))) != nullptr) continue;
    Enter(*new CpuContext({.threads = threads, .ordinal = ordinal}));
  }
  return devices;
}

absl::Status AddDevice(AbstractContext& device) {
  const Device name = device.DefaultDevice();
  if (!name || !(isa<DeviceContext>(&device) || device.attracts_ops())) {
    return ReportError(internal::Invalid("AddDevice: needs a CustomDevice or a DeviceContext, with a name"));
  }
  std::unique_lock lock(registry_mutex);
  const AbstractContext* known = internal::FindKnownDevice(name);
  if (known == nullptr) Enter(device);
  lock.unlock();
  if (known == nullptr || known == &device) return absl::OkStatus();
  return ReportError(
      absl::AlreadyExistsError(internal::Text("AddDevice: there is a device ", name.name(), " already")));
}

}  // namespace spool
