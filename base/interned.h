// Names that last as long as the process, so that an op can carry one as a pointer.
#pragma once

#include <string_view>

namespace spool::internal {

// A printable copy of `name`, which equal names share. Null if it is empty or very long, or once there are more names
// than any program has functions and layers.
const char* Interned(std::string_view name);

}  // namespace spool::internal
