#include <spool/abstract/dtype.h>

#include <ostream>

namespace spool {

std::string_view ToString(DType dtype) {
  return static_cast<int>(dtype) < kNumDTypes ? internal::TraitsOf(dtype).text : "invalid";
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << ToString(dtype); }

}  // namespace spool
