#include <spool/abstract/device.h>
#include <spool/base/static_mutex.h>

#include <mutex>
#include <ostream>
#include <set>

namespace spool {

Device::Device(std::string_view name) {
  if (name.empty()) return;
  if (name == "cpu" || name == kCpuName) {
    name_ = kCpuName;
    return;
  }
  static constinit internal::StaticMutex mutex;
  static auto* const names = new std::set<std::string>;
  std::string whole(name);
  if (name.find(':') == std::string_view::npos) whole += ":0";
  const std::lock_guard lock(mutex);
  name_ = names->insert(std::move(whole)).first->c_str();
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << device.name(); }

}  // namespace spool
