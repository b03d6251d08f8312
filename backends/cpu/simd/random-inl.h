// Philox for a vector's worth of blocks at once, and the fractions that its bits stand for.
// It has no guard: it is included once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/pack-inl.h>
#include <spool/ops/random/philox.h>

#include <bit>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

void PhiloxBlocks(uint64_t key, uint64_t first, uint64_t draw, int64_t blocks, uint64_t* bits) {
#if HWY_TARGET == HWY_SCALAR
  for (int64_t i = 0; i < blocks; ++i) {
    const PhiloxBlock block = Philox(key, {first + i, draw});
    bits[2 * i] = block.low;
    bits[2 * i + 1] = block.high;
  }
#else
  // Each word is the low half of a lane, and nothing reads the high half.
  const hn::ScalableTag<uint64_t> tag;
  const hn::ScalableTag<uint32_t> words;
  using Words = hn::Vec<decltype(tag)>;
  constexpr int64_t kLanes = hn::MaxLanes(decltype(tag)());
  constexpr int kChains = 3;
  const auto times = [&](Words x, uint32_t factor)
                         HWY_ATTR { return hn::MulEven(hn::BitCast(words, x), hn::Set(words, factor)); };
  const auto joined = [&](Words low, Words high)
                          HWY_ATTR { return hn::Or(hn::And(low, hn::Set(tag, UINT32_MAX)), hn::ShiftLeft<32>(high)); };
  Words keys[kPhiloxRounds][2];
  for (uint64_t round = 0; round < kPhiloxRounds; ++round) {
    keys[round][0] = hn::Set(tag, key + round * kPhiloxLowKeyStep);
    keys[round][1] = hn::Set(tag, (key >> 32) + round * kPhiloxHighKeyStep);
  }
  Words counter = hn::Add(hn::Iota(tag, 0), hn::Set(tag, first));
  for (int64_t block = 0; block < blocks; block += kChains * kLanes) {
    Words x[kChains][4];
    HWY_UNROLL(3) for (auto& own : x) {
      own[0] = counter;
      own[1] = hn::ShiftRight<32>(counter);
      own[2] = hn::Set(tag, draw);
      own[3] = hn::Set(tag, draw >> 32);
      counter = hn::Add(counter, hn::Set(tag, kLanes));
    }
    HWY_UNROLL(10) for (const auto& round : keys) {
      HWY_UNROLL(3) for (auto& own : x) {
        const Words low = times(own[0], kPhiloxLowFactor);
        const Words high = times(own[2], kPhiloxHighFactor);
        own[0] = hn::Xor(hn::ShiftRight<32>(high), hn::Xor(own[1], round[0]));
        own[2] = hn::Xor(hn::ShiftRight<32>(low), hn::Xor(own[3], round[1]));
        own[1] = high;
        own[3] = low;
      }
    }
    HWY_UNROLL(3) for (int i = 0; i < kChains; ++i) {
      hn::StoreInterleaved2(joined(x[i][0], x[i][1]), joined(x[i][2], x[i][3]), tag, bits + 2 * (block + i * kLanes));
    }
  }
#endif
}

void UnitFloats(const uint64_t* HWY_RESTRICT bits, int64_t count, float* HWY_RESTRICT fractions) {
  for (int64_t i = 0; i < count; ++i) fractions[i] = static_cast<float>(static_cast<int32_t>(bits[i] >> 40)) * 0x1p-24F;
}

// Few instruction sets convert 64-bit integers. The first 52 bits are the fraction of a number from 1 to 2.
void UnitDoubles(const uint64_t* HWY_RESTRICT bits, int64_t count, double* HWY_RESTRICT fractions) {
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t last = (0 - (bits[i] >> 11 & 1)) & std::bit_cast<uint64_t>(0x1p-53);
    fractions[i] =
        std::bit_cast<double>(bits[i] >> 12 | std::bit_cast<uint64_t>(1.0)) - 1 + std::bit_cast<double>(last);
  }
}

void InstallRandom(SimdKernels& kernels) {
  kernels.philox = PhiloxBlocks;
  kernels.unit_floats = UnitFloats;
  kernels.unit_doubles = UnitDoubles;
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
