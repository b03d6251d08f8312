#include <spool/abstract/dtype.h>

#include <array>
#include <ostream>

namespace spool {

std::string_view ToString(DType dtype) {
  static constexpr std::array<std::string_view, kNumDTypes> kNames = {"bool", "u8",   "i32", "i64",
                                                                      "f16",  "bf16", "f32", "f64"};
  const auto index = static_cast<size_t>(dtype);
  return index < kNames.size() ? kNames[index] : "invalid";
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << ToString(dtype); }

}  // namespace spool
