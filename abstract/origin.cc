#include <spool/abstract/message.h>
#include <spool/abstract/origin.h>

namespace spool {

constinit thread_local Origin internal::current_origin;

std::string ToString(const Origin& origin) {
  return internal::Text(origin.derivative ? "derivative of " : "", origin.function != nullptr ? origin.function : "");
}

}  // namespace spool
