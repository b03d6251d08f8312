// Sleeping until an atomic changes. MinGW's own std::atomic::wait can miss the notification, and sleep for ever.
#pragma once

#include <atomic>
#include <cstdint>

namespace spool::internal {

#ifdef _WIN32
// Returns once `value` is not `old`.
void WaitWhile(const std::atomic<int32_t>& value, int32_t old);
void WakeAll(std::atomic<int32_t>& value);
#else
inline void WaitWhile(const std::atomic<int32_t>& value, int32_t old) { value.wait(old); }
inline void WakeAll(std::atomic<int32_t>& value) { value.notify_all(); }
#endif

}  // namespace spool::internal
