// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): random bits as a pure function of a key and a counter.
#pragma once

#include <cstdint>

namespace spool::internal {

// 128 bits: the 32-bit words of the paper, from the low half of `low` to the high half of `high`.
struct PhiloxBlock {
  uint64_t low;
  uint64_t high;
};

inline constexpr int kPhiloxRounds = 10;
inline constexpr uint32_t kPhiloxLowFactor = 0xD2511F53;
inline constexpr uint32_t kPhiloxHighFactor = 0xCD9E8D57;
inline constexpr uint32_t kPhiloxLowKeyStep = 0x9E3779B9;
inline constexpr uint32_t kPhiloxHighKeyStep = 0xBB67AE85;

constexpr PhiloxBlock Philox(uint64_t key, PhiloxBlock counter) {
  constexpr uint64_t kWord = 0xFFFFFFFF;
  uint64_t key0 = key & kWord;
  uint64_t key1 = key >> 32;
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t first = kPhiloxLowFactor * (counter.low & kWord);
    const uint64_t second = kPhiloxHighFactor * (counter.high & kWord);
    counter = {(second << 32) | ((second >> 32) ^ (counter.low >> 32) ^ key0),
               (first << 32) | ((first >> 32) ^ (counter.high >> 32) ^ key1)};
    key0 = (key0 + kPhiloxLowKeyStep) & kWord;
    key1 = (key1 + kPhiloxHighKeyStep) & kWord;
  }
  return counter;
}

// An integer from `low` up to `high`, or `low` if there is none. It favours some by at most (high - low) / 2^64.
constexpr int64_t IntegerBetween(int64_t low, int64_t high, uint64_t random) {
  const auto first = static_cast<uint64_t>(low);
  const uint64_t count = static_cast<uint64_t>(high) - first;
  return high > low ? static_cast<int64_t>(first + (random < count ? random : random % count)) : low;
}

}  // namespace spool::internal
