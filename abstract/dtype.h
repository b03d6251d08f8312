// The element types of tensors, and how they combine.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <iosfwd>
#include <string_view>
#include <type_traits>

// X(name, C++ type, text, category, bits of precision counting the leading one). No file or interface has a dtype's
// position in this list: each has its own table of codes.
// clang-format off
#define SPOOL_REAL_DTYPES(X)                  \
  X(Bool, bool,     "bool", kBool,     1)     \
  X(U8,   uint8_t,  "u8",   kUnsigned, 8)     \
  X(I8,   int8_t,   "i8",   kSigned,   7)     \
  X(I32,  int32_t,  "i32",  kSigned,   31)    \
  X(I64,  int64_t,  "i64",  kSigned,   63)    \
  X(F16,  Float16,  "f16",  kFloating, 11)    \
  X(BF16, BFloat16, "bf16", kFloating, 8)     \
  X(F32,  float,    "f32",  kFloating, 24)    \
  X(F64,  double,   "f64",  kFloating, 53)
// Kernels compute on the real dtypes alone. An op on complex tensors runs as ops on their parts.
#define SPOOL_DTYPES(X)                       \
  SPOOL_REAL_DTYPES(X)                        \
  X(C64,  float[2],  "c64",  kComplex, 24)    \
  X(C128, double[2], "c128", kComplex, 53)
// clang-format on

namespace spool {

#define SPOOL_ENUMERATOR(Name, ...) k##Name,
// The type of a tensor's elements.
enum class DType : uint8_t { SPOOL_DTYPES(SPOOL_ENUMERATOR) };
#undef SPOOL_ENUMERATOR

#define SPOOL_ENUMERATOR(Name, ...) DType::k##Name,
// All the dtypes, and those that are not complex.
inline constexpr DType kDTypes[] = {SPOOL_DTYPES(SPOOL_ENUMERATOR)};
inline constexpr DType kRealDTypes[] = {SPOOL_REAL_DTYPES(SPOOL_ENUMERATOR)};
#undef SPOOL_ENUMERATOR
// The number of dtypes.
inline constexpr int kNumDTypes = sizeof(kDTypes) / sizeof(DType);

// The bits of an f16 or a bf16 element. They are for storage: Cast converts them.
struct Float16 {
  // The bits, as they lie in memory.
  uint16_t bits;
};
struct BFloat16 {
  // The bits, as they lie in memory.
  uint16_t bits;
};

namespace internal {

struct DTypeTraits {
  enum Category : uint8_t { kBool, kUnsigned, kSigned, kFloating, kComplex };

  const char* text;
  Category category;
  uint8_t bytes;
  uint8_t precision;
};

#define SPOOL_TRAITS(Name, Type, text, category, precision) {text, DTypeTraits::category, sizeof(Type), precision},
inline constexpr DTypeTraits kDTypeTraits[] = {SPOOL_DTYPES(SPOOL_TRAITS)};
#undef SPOOL_TRAITS

constexpr const DTypeTraits& TraitsOf(DType dtype) { return kDTypeTraits[static_cast<int>(dtype)]; }

// The bits of precision of a floating dtype, counting the leading one.
constexpr int SignificantBits(DType dtype) { return TraitsOf(dtype).precision; }

// The greatest and the least value of a bool or integer dtype.
constexpr int64_t MaxInteger(DType dtype) { return INT64_MAX >> (63 - TraitsOf(dtype).precision); }
constexpr int64_t MinInteger(DType dtype) {
  return TraitsOf(dtype).category == DTypeTraits::kSigned ? -MaxInteger(dtype) - 1 : 0;
}

namespace promotion {

using enum DType;

// Both axes are in the order of SPOOL_DTYPES.
// clang-format off
inline constexpr DType kTable[][kNumDTypes] = {
    {kBool, kU8,   kI8,   kI32,  kI64,  kF16,  kBF16, kF32,  kF64,  kC64,  kC128},
    {kU8,   kU8,   kI32,  kI32,  kI64,  kF16,  kBF16, kF32,  kF64,  kC64,  kC128},
    {kI8,   kI32,  kI8,   kI32,  kI64,  kF16,  kBF16, kF32,  kF64,  kC64,  kC128},
    {kI32,  kI32,  kI32,  kI32,  kI64,  kF16,  kBF16, kF32,  kF64,  kC64,  kC128},
    {kI64,  kI64,  kI64,  kI64,  kI64,  kF16,  kBF16, kF32,  kF64,  kC64,  kC128},
    {kF16,  kF16,  kF16,  kF16,  kF16,  kF16,  kF32,  kF32,  kF64,  kC64,  kC128},
    {kBF16, kBF16, kBF16, kBF16, kBF16, kF32,  kBF16, kF32,  kF64,  kC64,  kC128},
    {kF32,  kF32,  kF32,  kF32,  kF32,  kF32,  kF32,  kF32,  kF64,  kC64,  kC128},
    {kF64,  kF64,  kF64,  kF64,  kF64,  kF64,  kF64,  kF64,  kF64,  kC128, kC128},
    {kC64,  kC64,  kC64,  kC64,  kC64,  kC64,  kC64,  kC64,  kC128, kC64,  kC128},
    {kC128, kC128, kC128, kC128, kC128, kC128, kC128, kC128, kC128, kC128, kC128}};
// clang-format on
static_assert(sizeof(kTable) == sizeof(DType[kNumDTypes][kNumDTypes]));

}  // namespace promotion

template <class T, class... Options>
inline constexpr bool kIsOneOf = (std::is_same_v<T, Options> || ...);

// std::complex<float> or std::complex<double>. Its header would slow the compiling of every program.
template <class T>
concept ComplexNumber = kIsOneOf<decltype(T().imag()), float, double>;

}  // namespace internal

// The bytes in one element.
constexpr int64_t SizeOf(DType dtype) { return internal::TraitsOf(dtype).bytes; }

// Whether it is f16, bf16, f32 or f64.
constexpr bool IsFloating(DType dtype) {
  return internal::TraitsOf(dtype).category == internal::DTypeTraits::kFloating;
}
// Whether it is c64 or c128.
constexpr bool IsComplex(DType dtype) { return internal::TraitsOf(dtype).category == internal::DTypeTraits::kComplex; }
// Whether it is floating or complex.
constexpr bool IsDifferentiable(DType dtype) { return IsFloating(dtype) || IsComplex(dtype); }
// Whether it is f16 or bf16.
constexpr bool IsHalf(DType dtype) { return IsFloating(dtype) && SizeOf(dtype) == 2; }
// Whether it is an integer dtype, which bool is not.
constexpr bool IsInteger(DType dtype) {
  const internal::DTypeTraits::Category category = internal::TraitsOf(dtype).category;
  return category == internal::DTypeTraits::kUnsigned || category == internal::DTypeTraits::kSigned;
}

// The dtype of a result that combines an `a` with a `b`.
constexpr DType Promote(DType a, DType b) {
  return internal::promotion::kTable[static_cast<int>(a)][static_cast<int>(b)];
}

// The dtype that arithmetic on `dtype` is carried out in.
constexpr DType Widened(DType dtype) { return IsHalf(dtype) ? DType::kF32 : dtype; }

// The dtype of the real part: f32 for c64, f64 for c128, and any other itself.
constexpr DType RealDType(DType dtype) {
  if (!IsComplex(dtype)) return dtype;
  return dtype == DType::kC64 ? DType::kF32 : DType::kF64;
}

// "f32", "i64" and so on.
std::string_view ToString(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

// The dtype of elements of the C++ type T.
template <class T>
constexpr DType DTypeOf() {
#define SPOOL_CASE(Name, Type, ...)        \
  if constexpr (std::is_same_v<T, Type>) { \
    return DType::k##Name;                 \
  } else
  SPOOL_REAL_DTYPES(SPOOL_CASE) {
    static_assert(internal::ComplexNumber<T>, "No dtype has elements of this type");
    return sizeof(T) == SizeOf(DType::kC64) ? DType::kC64 : DType::kC128;
  }
#undef SPOOL_CASE
}

// Calls `visit` with a zero of the C++ type that `dtype` stands for, which must not be complex.
template <class Visit>
decltype(auto) WithElementType(DType dtype, Visit visit) {
  switch (dtype) {
#define SPOOL_CASE(Name, Type, ...) \
  case DType::k##Name: return visit(Type{});
    SPOOL_REAL_DTYPES(SPOOL_CASE)
#undef SPOOL_CASE
    case DType::kC64:
    case DType::kC128: break;
  }
  std::abort();
}

}  // namespace spool
