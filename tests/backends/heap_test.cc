#include <spool/backends/device/allocator.h>

#include <gtest/gtest.h>

#include <list>
#include <random>

namespace spool::internal {
namespace {

// Its segments lie one after another in a range of addresses, with no memory behind them.
class Addresses final : public MemorySource {
 public:
  explicit Addresses(int& segments) : segments_(segments) {}

  void* Obtain(int64_t bytes) override {
    ++segments_;
    return reinterpret_cast<void*>(std::exchange(next_, next_ + bytes));  // NOLINT(performance-no-int-to-ptr)
  }
  void Return(void*) override { --segments_; }
  bool wants_splitting() const override { return true; }

 private:
  int& segments_;
  int64_t next_ = 1 << 20;
};

TEST(HeapTest, SplitsAFreedBlockAndJoinsItsParts) {
  constexpr int64_t kMegabyte = 1 << 20;
  int segments = 0;
  Allocator* allocator = Allocator::Create(std::make_unique<Addresses>(segments));
  const void* first = allocator->Allocate(9 * kMegabyte).data();
  {
    const Buffer parts[] = {allocator->Allocate(2 * kMegabyte), allocator->Allocate(3 * kMegabyte),
                            allocator->Allocate(4 * kMegabyte)};
    EXPECT_EQ(allocator->stats().live_bytes, 9 * kMegabyte);
  }
  EXPECT_EQ(allocator->Allocate(9 * kMegabyte).data(), first);
  EXPECT_EQ(segments, 1);
  allocator->Release();
  EXPECT_EQ(segments, 0);
}

TEST(HeapTest, LiveBlocksNeverOverlapOrPassTheLimit) {
  constexpr int64_t kLimit = 100 << 20;
  int segments = 0;
  Allocator* allocator = Allocator::Create(std::make_unique<Addresses>(segments));
  allocator->SetLimit(kLimit);
  std::mt19937 rng(0);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::list<std::pair<Buffer, int64_t>> live;
  for (int turn = 0; turn < 3000; ++turn) {
    if (live.size() > rng() % 60) live.erase(std::next(live.begin(), static_cast<int64_t>(rng() % live.size())));
    const auto bytes = static_cast<int64_t>(rng() % (1U << rng() % 25));
    Buffer buffer = allocator->Allocate(bytes);
    const auto start = reinterpret_cast<int64_t>(buffer.data());
    ASSERT_EQ(start % 256, 0);
    ASSERT_LE(allocator->stats().live_bytes + allocator->stats().cached_bytes, kLimit);
    if (start == 0) continue;
    for (const auto& [other, size] : live) {
      const auto other_start = reinterpret_cast<int64_t>(other.data());
      ASSERT_TRUE(start != other_start && (start >= other_start + size || other_start >= start + bytes));
    }
    live.emplace_back(std::move(buffer), bytes);
  }
  allocator->Release();
  EXPECT_GT(segments, 0);
  live.clear();
  EXPECT_EQ(segments, 0);
}

}  // namespace
}  // namespace spool::internal
