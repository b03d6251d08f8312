#include <spool/base/platform/atomic_wait.h>
#include <spool/base/platform/windows/win32.h>

namespace spool::internal {

void WaitWhile(const std::atomic<int32_t>& value, int32_t old) {
  while (value == old) WaitOnAddress(const_cast<std::atomic<int32_t>*>(&value), &old, sizeof(old), INFINITE);
}

void WakeAll(std::atomic<int32_t>& value) { WakeByAddressAll(&value); }

}  // namespace spool::internal
