// Pack: a SIMD vector of floats that reads like a number. Included once for each instruction set.
#if defined(SPOOL_SIMD_PACK_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_SIMD_PACK_INL_H_
#undef SPOOL_SIMD_PACK_INL_H_
#else
#define SPOOL_SIMD_PACK_INL_H_
#endif

#include <spool/abstract/dtype.h>

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <iterator>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Whether there are 32 vector registers, and not 16.
constexpr bool kManyRegisters = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64;

template <class T>
struct PackMask {
  // One that the compiler declared would not be compiled for this instruction set.
  PackMask() = default;
  HWY_INLINE PackMask(hn::Mask<hn::ScalableTag<T>> mask) : bits(mask) {}

  HWY_INLINE PackMask operator!() const { return {hn::Not(bits)}; }
  HWY_INLINE PackMask operator&(PackMask other) const { return {hn::And(bits, other.bits)}; }
  HWY_INLINE PackMask operator|(PackMask other) const { return {hn::Or(bits, other.bits)}; }

  hn::Mask<hn::ScalableTag<T>> bits;
};

// Loads fewer lanes than the vector has. AMD's manual lets a masked load of AVX2 fault on the lanes that it skips, but
// none of its processors does.
template <class Tag, class T>
HWY_INLINE hn::Vec<Tag> LoadFirst(Tag tag, const T* from, int64_t count, T rest) {
#if HWY_MEM_OPS_MIGHT_FAULT && HWY_TARGET != HWY_AVX2
  T lanes[hn::MaxLanes(Tag())];
  for (int64_t i = 0; i < std::ssize(lanes); ++i) lanes[i] = i < count ? from[i] : rest;
  return hn::LoadU(tag, lanes);
#else
  const auto loaded = hn::MaskedLoad(hn::FirstN(tag, count), tag, from);
  return rest == 0 ? loaded : hn::IfThenElse(hn::FirstN(tag, count), loaded, hn::Set(tag, rest));
#endif
}

// Stores fewer lanes than the vector has, a half at a time.
template <class Tag>
HWY_INLINE void StoreFirst([[maybe_unused]] hn::Vec<Tag> vector, Tag, [[maybe_unused]] hn::TFromD<Tag>* to,
                           [[maybe_unused]] int64_t count) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (constexpr int64_t kHalf = hn::MaxLanes(Tag()) / 2; kHalf > 0) {
    const hn::Half<Tag> half;
    auto rest = hn::LowerHalf(half, vector);
    if (count >= kHalf) {
      hn::StoreU(rest, half, to);
      rest = hn::UpperHalf(half, vector);
      to += kHalf;
      count -= kHalf;
    }
    StoreFirst(rest, half, to, count);
  }
#endif
}

template <class T, class Width = hn::ScalableTag<T>>
struct Pack {
  using Tag = Width;
  using Vector = hn::Vec<Tag>;
  static constexpr int64_t kLanes = hn::MaxLanes(Tag());

#if HWY_ARCH_ARM
  // Highway's vectors have a constructor there, which would leave even `Pack sum = {}` uninitialised.
  Pack() : raw(hn::Zero(Tag())) {}
#else
  Pack() = default;
#endif
  HWY_INLINE Pack(Vector vector) : raw(vector) {}
  HWY_INLINE Pack(double value) : raw(hn::Set(Tag(), static_cast<T>(value))) {}

  static HWY_INLINE Pack Splat(T value) { return hn::Set(Tag(), value); }
  static HWY_INLINE Pack Load(const T* from) { return hn::LoadU(Tag(), from); }
  HWY_INLINE void Store(T* to) const { hn::StoreU(raw, Tag(), to); }

  // These touch only the first `count` elements in memory. The other lanes are loaded with `rest`, by default a value
  // for which no function raises a floating-point exception.
  static HWY_INLINE Pack Load(const T* from, int64_t count, T rest = 1) {
    return count >= kLanes ? Load(from) : Pack(LoadFirst(Tag(), from, count, rest));
  }
  HWY_INLINE void Store(T* to, int64_t count) const {
    if (count >= kLanes) return Store(to);
#if HWY_MEM_OPS_MIGHT_FAULT
    StoreFirst(raw, Tag(), to, count);
#else
    hn::BlendedStore(raw, hn::FirstN(Tag(), count), Tag(), to);
#endif
  }

  HWY_INLINE Pack operator-() const { return hn::Neg(raw); }
  HWY_INLINE Pack operator+(Pack other) const { return hn::Add(raw, other.raw); }
  HWY_INLINE Pack operator-(Pack other) const { return hn::Sub(raw, other.raw); }
  HWY_INLINE Pack operator*(Pack other) const { return hn::Mul(raw, other.raw); }
  HWY_INLINE Pack operator/(Pack other) const { return hn::Div(raw, other.raw); }
  HWY_INLINE PackMask<T> operator==(Pack other) const { return {hn::Eq(raw, other.raw)}; }
  HWY_INLINE PackMask<T> operator<(Pack other) const { return {hn::Lt(raw, other.raw)}; }
  HWY_INLINE PackMask<T> operator<=(Pack other) const { return {hn::Le(raw, other.raw)}; }

  Vector raw;
};

// The width of a panel of a matrix product. With kGemmTileRows rows, a tile takes 24 of 32 registers, or 12 of 16.
constexpr int kPanelVectors = kManyRegisters ? 4 : 2;
template <class T>
constexpr int64_t kPanel = kPanelVectors* Pack<T>::kLanes;

// The first `count` elements in memory, of at most a vector's worth, and zeros.
HWY_INLINE Pack<double> LoadWide(const double* from, int64_t count) { return Pack<double>::Load(from, count, 0); }
HWY_INLINE Pack<double> LoadWide(const float* from, int64_t count) {
  const hn::Rebind<float, Pack<double>::Tag> narrow;
  return hn::PromoteTo(Pack<double>::Tag(),
                       count >= Pack<double>::kLanes ? hn::LoadU(narrow, from) : LoadFirst(narrow, from, count, 0.0F));
}

// The opposite of LoadWide.
HWY_INLINE void StoreNarrow(Pack<double> x, double* to, int64_t count) { x.Store(to, count); }
HWY_INLINE void StoreNarrow(Pack<double> x, float* to, int64_t count) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  // Highway's portable DemoteTo turns an infinity into the greatest float.
  double lanes[Pack<double>::kLanes];
  x.Store(lanes);
  for (int64_t i = 0; i < count && i < std::ssize(lanes); ++i) to[i] = static_cast<float>(lanes[i]);
#else
  using NarrowTag = hn::Rebind<float, Pack<double>::Tag>;
  const auto narrowed = hn::DemoteTo(NarrowTag(), x.raw);
  count < Pack<double>::kLanes ? StoreFirst(narrowed, NarrowTag(), to, count) : hn::StoreU(narrowed, NarrowTag(), to);
#endif
}

// Whether an instruction converts f16. Highway's portable code for that truncates, and knows no infinity.
#undef SPOOL_NATIVE_F16
#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || (HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON)
#define SPOOL_NATIVE_F16 1
HWY_INLINE Pack<float> LoadHalves(const Float16* from) {
  const hn::Rebind<hwy::float16_t, Pack<float>::Tag> narrow;
  return hn::PromoteTo(Pack<float>::Tag(), hn::LoadU(narrow, reinterpret_cast<const hwy::float16_t*>(from)));
}
HWY_INLINE Pack<float> LoadHalves(const BFloat16* from) {
  const hn::Rebind<uint16_t, Pack<float>::Tag> narrow;
  const hn::RebindToUnsigned<Pack<float>::Tag> wide;
  const auto bits = hn::PromoteTo(wide, hn::LoadU(narrow, reinterpret_cast<const uint16_t*>(from)));
  return hn::BitCast(Pack<float>::Tag(), hn::ShiftLeft<16>(bits));
}
// The first `count`, and zeros.
template <class Half>
HWY_INLINE Pack<float> LoadHalves(const Half* from, int64_t count) {
  if (count >= Pack<float>::kLanes) return LoadHalves(from);
  Half padded[Pack<float>::kLanes] = {};
  std::copy_n(from, count, padded);
  return LoadHalves(padded);
}
#else
#define SPOOL_NATIVE_F16 0
#endif

template <class T>
HWY_INLINE T SumOfLanes(Pack<T> x) {
  return hn::GetLane(hn::SumOfLanes(typename Pack<T>::Tag(), x.raw));
}

// Zeros in place of all but the first `count` lanes.
template <class T>
HWY_INLINE Pack<T> FirstLanes(int64_t count, Pack<T> x) {
  return count < Pack<T>::kLanes ? Pack<T>(hn::IfThenElseZero(hn::FirstN(typename Pack<T>::Tag(), count), x.raw)) : x;
}

// Calls visit(position, lanes) for the vectors that cover `count` elements. All but the last are known to be whole.
template <class T, class Visit>
HWY_INLINE void ForEachPack(int64_t count, const Visit& visit) {
  int64_t i = 0;
  for (; i + Pack<T>::kLanes <= count; i += Pack<T>::kLanes) visit(i, Pack<T>::kLanes);
  if (i < count) visit(i, std::min(count - i, Pack<T>::kLanes - 1));
}

template <class T>
HWY_INLINE Pack<T> Select(PackMask<T> condition, Pack<T> a, Pack<T> b) {
  return hn::IfThenElse(condition.bits, a.raw, b.raw);
}

template <class T>
HWY_INLINE bool AllOf(PackMask<T> condition) {
  return hn::AllTrue(typename Pack<T>::Tag(), condition.bits);
}

// a * b + c, rounded once where the instruction set can.
template <class T, class Tag>
HWY_INLINE Pack<T, Tag> MulAdd(Pack<T, Tag> a, Pack<T, Tag> b, Pack<T, Tag> c) {
  return hn::MulAdd(a.raw, b.raw, c.raw);
}

}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
