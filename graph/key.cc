#include <spool/graph/key.h>

namespace spool::internal {

void Key::Append(std::string_view more) { bytes_.insert(bytes_.end(), more.begin(), more.end()); }

}  // namespace spool::internal
