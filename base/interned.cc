#include <spool/base/interned.h>
#include <spool/base/quoting.h>
#include <spool/base/static_mutex.h>

#include <map>
#include <mutex>
#include <string>

namespace spool::internal {

const char* Interned(std::string_view name) {
  constexpr size_t kMaxNames = 1 << 16;
  constexpr size_t kMaxLength = 512;
  if (name.empty() || name.size() > kMaxLength) return nullptr;
  static constinit StaticMutex mutex;
  static auto* const names = new std::map<std::string, std::string, std::less<>>;
  const std::lock_guard lock(mutex);
  if (const auto found = names->find(name); found != names->end()) return found->second.c_str();
  return names->size() < kMaxNames ? names->emplace(name, Printable(name)).first->second.c_str() : nullptr;
}

}  // namespace spool::internal
