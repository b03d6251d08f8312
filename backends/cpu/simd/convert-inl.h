// The conversions that are worth a loop for each instruction set.
// It has no guard: it is included once for each instruction set.
#include <spool/abstract/tensors/convert.h>
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/pack-inl.h>

#include <bit>
#include <cmath>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

// For the pairs in which C++ converts as Cast does. Compilers vectorise loads of bytes, but not of bools.
template <class From, class To>
void ConvertPlainly(const void* source, void* destination, int64_t count) {
  const auto* HWY_RESTRICT in =
      static_cast<const std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>*>(source);
  auto* HWY_RESTRICT out = static_cast<To*>(destination);
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<To>(in[i]);
}

// Where i32 holds all of a block, there is nothing to saturate.
template <class From, class To>
void Truncate(const void* source, void* destination, int64_t count) {
  constexpr int64_t kBlock = 256;
  for (int64_t first = 0; first < count; first += kBlock) {
    const auto* HWY_RESTRICT in = static_cast<const From*>(source) + first;
    auto* HWY_RESTRICT out = static_cast<To*>(destination) + first;
    const int64_t size = std::min(kBlock, count - first);
    int32_t small = 0;
    for (int64_t i = 0; i < size; ++i) small += std::abs(in[i]) < From{0x1p31} ? 1 : 0;
    if (small < size) ConvertElements(DTypeOf<From>(), in, DTypeOf<To>(), out, size);
    for (int64_t i = 0; small == size && i < size; ++i) out[i] = static_cast<To>(static_cast<int32_t>(in[i]));
  }
}

// Few instruction sets convert 64-bit integers. Each half becomes the fraction of a number, and only their sum rounds.
void IntegersToDoubles(const void* source, void* destination, int64_t count) {
  const auto* HWY_RESTRICT in = static_cast<const uint64_t*>(source);
  auto* HWY_RESTRICT out = static_cast<double*>(destination);
  for (int64_t i = 0; i < count; ++i) {
    const auto high = std::bit_cast<double>(in[i] >> 32 ^ std::bit_cast<uint64_t>(0x1p84 + 0x1p63));
    const auto low = std::bit_cast<double>((in[i] & UINT32_MAX) | std::bit_cast<uint64_t>(0x1p52));
    out[i] = high - (0x1p84 + 0x1p63 + 0x1p52) + low;
  }
}

void WidenBFloats(const void* source, void* destination, int64_t count) {
  const auto* HWY_RESTRICT in = static_cast<const BFloat16*>(source);
  auto* HWY_RESTRICT out = static_cast<float*>(destination);
  for (int64_t i = 0; i < count; ++i) out[i] = std::bit_cast<float>(uint32_t{in[i].bits} << 16);
}

// Adding half of the last place, less one if that place is even, rounds to the nearest even.
void RoundToBFloats(const void* source, void* destination, int64_t count) {
  const auto* HWY_RESTRICT in = static_cast<const float*>(source);
  auto* HWY_RESTRICT out = static_cast<BFloat16*>(destination);
  int64_t i = 0;
#if SPOOL_NATIVE_F16
  constexpr int64_t kLanes = Pack<float>::kLanes;
  const hn::ScalableTag<uint32_t> wide;
  const hn::ScalableTag<uint16_t> narrow;
  const auto round = [&](Pack<float> x) HWY_ATTR {
    const auto bits = hn::BitCast(wide, x.raw);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(wide, 1));
    return hn::BitCast(narrow, hn::Add(hn::Add(bits, hn::Set(wide, 0x7FFF)), odd));
  };
  // From the first NaN, the loop below goes on.
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    const auto low = Pack<float>::Load(in + i);
    const auto high = Pack<float>::Load(in + i + kLanes);
    if (!AllOf((low == low) & (high == high))) break;
    hn::StoreU(hn::ConcatOdd(narrow, round(high), round(low)), narrow, &out[i].bits);
  }
#endif
  for (; i < count; ++i) {
    const auto bits = std::bit_cast<uint32_t>(in[i]);
    const uint32_t rounded = in[i] == in[i] ? bits + 0x7FFF + (bits >> 16 & 1) : bits | 0x400000;
    out[i].bits = static_cast<uint16_t>(rounded >> 16);
  }
}

#if SPOOL_NATIVE_F16

void WidenFloat16s(const void* source, void* destination, int64_t count) {
  const auto* in = static_cast<const Float16*>(source);
  auto* out = static_cast<float*>(destination);
  const int64_t whole = count - count % Pack<float>::kLanes;
  HWY_UNROLL(4) for (int64_t i = 0; i < whole; i += Pack<float>::kLanes) LoadHalves(in + i).Store(out + i);
  if (whole < count) ConvertElements(DType::kF16, in + whole, DType::kF32, out + whole, count - whole);
}

void RoundToFloat16s(const void* source, void* destination, int64_t count) {
  const hn::Rebind<hwy::float16_t, Pack<float>::Tag> narrow;
  const auto* in = static_cast<const float*>(source);
  auto* out = static_cast<hwy::float16_t*>(destination);
  const int64_t whole = count - count % Pack<float>::kLanes;
  HWY_UNROLL(4) for (int64_t i = 0; i < whole; i += Pack<float>::kLanes) {
    hn::StoreU(hn::DemoteTo(narrow, Pack<float>::Load(in + i).raw), narrow, out + i);
  }
  if (whole < count) ConvertElements(DType::kF32, in + whole, DType::kF16, out + whole, count - whole);
}

#endif

template <class From, class... To>
void InstallTruncations(SimdKernels& kernels) {
  ((kernels.converts[static_cast<int>(DTypeOf<From>())][static_cast<int>(DTypeOf<To>())] = Truncate<From, To>), ...);
}

template <class To, class... From>
void InstallPlainConversions(SimdKernels& kernels) {
  ((kernels.converts[static_cast<int>(DTypeOf<From>())][static_cast<int>(DTypeOf<To>())] = ConvertPlainly<From, To>),
   ...);
}

void InstallConversions(SimdKernels& kernels) {
  const auto install = [&](DType half, ConvertLoop widen, ConvertLoop round) {
    kernels.converts[static_cast<int>(half)][static_cast<int>(DType::kF32)] = widen;
    kernels.converts[static_cast<int>(DType::kF32)][static_cast<int>(half)] = round;
  };
  install(DType::kBF16, WidenBFloats, RoundToBFloats);
#if SPOOL_NATIVE_F16
  install(DType::kF16, WidenFloat16s, RoundToFloat16s);
#endif
  if constexpr (HWY_TARGET != HWY_SSE4) {
    InstallPlainConversions<float, bool, uint8_t, int8_t, int32_t, int64_t, double>(kernels);
    InstallPlainConversions<double, bool, int32_t, float>(kernels);
    kernels.converts[static_cast<int>(DType::kI64)][static_cast<int>(DType::kF64)] = IntegersToDoubles;
    InstallPlainConversions<int64_t, bool, uint8_t, int32_t>(kernels);
    InstallPlainConversions<bool, float>(kernels);
  }
  if constexpr (HWY_NATIVE_FMA) {
    InstallTruncations<float, uint8_t, int32_t, int64_t>(kernels);
    InstallTruncations<double, int64_t>(kernels);
  }
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
