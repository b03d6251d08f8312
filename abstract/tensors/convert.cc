#include <spool/abstract/tensors/convert.h>

#include <Eigen/Core>

#include <bit>
#include <cmath>
#include <cstring>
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
    // C++ leaves NaN, and values out of range, undefined.
    using Limits = std::numeric_limits<To>;
    if (std::abs(value) < static_cast<From>(Limits::max())) [[likely]]
      return static_cast<To>(value);
    return value != value ? 0 : value < 0 ? Limits::min() : Limits::max();
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace

void ConvertElements(DType from, const void* source, DType to, void* destination, int64_t count) {
  if (IsComplex(from) && IsComplex(to))
    return ConvertElements(RealDType(from), source, RealDType(to), destination, 2 * count);
  if (IsComplex(from) || IsComplex(to)) {
    for (int64_t i = 0; i < count; ++i) {
      void* const element = std::memset(static_cast<char*>(destination) + i * SizeOf(to), 0, SizeOf(to));
      ConvertElements(RealDType(from), static_cast<const char*>(source) + i * SizeOf(from), RealDType(to), element, 1);
    }
    return;
  }
  WithElementType(from, [=]<class From>(From) {
    WithElementType(to, [=]<class To>(To) {
      const auto* in = static_cast<const From*>(source);
      auto* out = static_cast<To*>(destination);
      for (int64_t i = 0; i < count; ++i) out[i] = Convert<To>(in[i]);
    });
  });
}

}  // namespace spool::internal
