#include <spool/abstract/message.h>
#include <spool/abstract/origin.h>
#include <spool/abstract/placement.h>

namespace spool {

constinit thread_local Origin internal::current_origin;
constinit thread_local Device internal::scoped_device;
constinit thread_local std::optional<PlacementPolicy> internal::scoped_policy;

std::string ToString(const Origin& origin) {
  return internal::Text(origin.derivative ? "derivative of " : "", origin.function != nullptr ? origin.function : "");
}

}  // namespace spool
