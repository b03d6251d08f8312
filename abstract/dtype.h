// The element types of tensors, and how they combine.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

namespace spool {

// In order of promotion.
enum class DType : uint8_t { kBool, kU8, kI32, kI64, kF16, kBF16, kF32, kF64 };
inline constexpr int kNumDTypes = 8;

// The bits of an f16 or a bf16 element. They are for storage: Cast converts them.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

constexpr bool IsFloating(DType dtype) { return dtype >= DType::kF16; }
constexpr bool IsHalf(DType dtype) { return dtype == DType::kF16 || dtype == DType::kBF16; }
constexpr bool IsInteger(DType dtype) { return dtype != DType::kBool && !IsFloating(dtype); }

// The bytes in one element.
constexpr int64_t SizeOf(DType dtype) {
  if (dtype == DType::kF32 || dtype == DType::kI32) return 4;
  if (dtype == DType::kF64 || dtype == DType::kI64) return 8;
  return IsHalf(dtype) ? 2 : 1;
}

namespace internal {

// The bits of precision of a floating dtype, counting the leading one.
constexpr int SignificantBits(DType dtype) {
  if (IsHalf(dtype)) return dtype == DType::kF16 ? 11 : 8;
  return dtype == DType::kF32 ? 24 : 53;
}

}  // namespace internal

// The dtype of a result that combines an `a` with a `b`.
constexpr DType Promote(DType a, DType b) {
  if (a != b && IsHalf(a) && IsHalf(b)) return DType::kF32;
  return a < b ? b : a;
}

// The dtype that arithmetic on `dtype` is carried out in.
constexpr DType Widened(DType dtype) { return IsHalf(dtype) ? DType::kF32 : dtype; }

// "f32", "i64" and so on.
std::string_view ToString(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

namespace internal {
template <class T, class... Options>
inline constexpr bool kIsOneOf = (std::is_same_v<T, Options> || ...);
}  // namespace internal

template <class T>
constexpr DType DTypeOf() {
  static_assert(internal::kIsOneOf<T, float, double, Float16, BFloat16, int32_t, int64_t, uint8_t, bool>,
                "No dtype has elements of this type");
  if (std::is_same_v<T, bool>) return DType::kBool;
  if (std::is_same_v<T, uint8_t>) return DType::kU8;
  if (std::is_same_v<T, int32_t>) return DType::kI32;
  if (std::is_same_v<T, int64_t>) return DType::kI64;
  if (std::is_same_v<T, Float16>) return DType::kF16;
  if (std::is_same_v<T, BFloat16>) return DType::kBF16;
  return std::is_same_v<T, float> ? DType::kF32 : DType::kF64;
}

// Calls `visit` with a zero of the C++ type that `dtype` stands for.
template <class Visit>
decltype(auto) WithElementType(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::kBool: return visit(bool{});
    case DType::kU8: return visit(uint8_t{});
    case DType::kI32: return visit(int32_t{});
    case DType::kI64: return visit(int64_t{});
    case DType::kF16: return visit(Float16{});
    case DType::kBF16: return visit(BFloat16{});
    case DType::kF32: return visit(float{});
    case DType::kF64: break;
  }
  return visit(double{});
}

}  // namespace spool
