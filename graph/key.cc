#include <spool/graph/key.h>

namespace spool::internal {

void Key::Grow(size_t size) { bytes_.resize(std::max<size_t>(2 * size, 128)); }

}  // namespace spool::internal
