#include <spool/abstract/tensors/convert.h>

#include <Eigen/Core>

#include <bit>
#include <limits>

namespace spool::internal {
namespace {

template <class To, class From>
To Convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<From, Float16>) {
    return Convert<To>(static_cast<float>(Eigen::numext::bit_cast<Eigen::half>(value.bits)));
  } else if constexpr (std::is_same_v<From, BFloat16>) {
    return Convert<To>(std::bit_cast<float>(uint32_t{value.bits} << 16));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return {Eigen::numext::bit_cast<uint16_t>(Eigen::half(static_cast<float>(value)))};
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return {Eigen::numext::bit_cast<uint16_t>(Eigen::bfloat16(static_cast<float>(value)))};
  } else if constexpr (std::is_floating_point_v<From> && IsInteger(DTypeOf<To>()) && sizeof(To) == 1) {
    return static_cast<To>(Convert<int64_t>(value));
  } else if constexpr (std::is_floating_point_v<From> && IsInteger(DTypeOf<To>())) {
    // C++ leaves these three cases undefined.
    using Limits = std::numeric_limits<To>;
    if (value != value) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    return static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace

void ConvertElements(DType from, const void* source, DType to, void* destination, int64_t count) {
  WithElementType(from, [=]<class From>(From) {
    WithElementType(to, [=]<class To>(To) {
      const auto* in = static_cast<const From*>(source);
      auto* out = static_cast<To*>(destination);
      for (int64_t i = 0; i < count; ++i) out[i] = Convert<To>(in[i]);
    });
  });
}

}  // namespace spool::internal
