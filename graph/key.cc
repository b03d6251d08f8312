#include <spool/graph/key.h>

namespace spool::internal {

void Key::Append(std::string_view more) {
  // Most keys fit in this, and growing in small steps would take longer than the rest of a compiled call's lookup.
  if (bytes_.empty()) bytes_.reserve(512);
  bytes_.insert(bytes_.end(), more.begin(), more.end());
}

}  // namespace spool::internal
