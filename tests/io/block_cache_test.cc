#include <latch>
#include <random>
#include <thread>

#include "tests/io/conformance.h"

namespace spool {
namespace {

using Fetches = std::vector<std::pair<int64_t, int64_t>>;

// Every path names the same contents.
class SlowFiles final : public FileSystem {
 public:
  absl::StatusOr<FileInfo> Stat(const std::string&) override { return FileInfo{std::ssize(contents), false, version}; }
  absl::StatusOr<std::unique_ptr<RandomAccessFile>> Open(const std::string& path) override {
    return std::make_unique<File>(*this, *Stat(path));
  }

  // The offset and size of each, since the last call.
  Fetches TakeFetches() { return std::exchange(fetches_, {}); }

  std::string contents = SampleBytes(95);
  std::string version = "1";
  std::function<absl::Status()> on_fetch = absl::OkStatus;

 private:
  struct File final : RandomAccessFile {
    File(SlowFiles& its_files, const FileInfo& info)
        : RandomAccessFile(info), files(its_files), bytes(files.contents) {}

    absl::Status ReadRange(int64_t offset, absl::Span<char> into) const override {
      std::unique_lock lock(files.mutex_);
      files.fetches_.emplace_back(offset, into.size());
      lock.unlock();
      bytes.copy(into.data(), into.size(), offset);
      return files.on_fetch();
    }

    SlowFiles& files;
    std::string bytes;
  };

  std::mutex mutex_;
  Fetches fetches_;
};

class BlockCacheTest : public testing::Test {
 protected:
  // What it fetches for a read, after checking the bytes.
  Fetches Fetched(int64_t offset, int64_t count, const char* path = "a") {
    EXPECT_EQ(ReadRange(*cached->Open(path).value(), offset, count).value(), slow->contents.substr(offset, count));
    return slow->TakeFetches();
  }

  std::chrono::steady_clock::time_point now;
  const std::shared_ptr<SlowFiles> slow = std::make_shared<SlowFiles>();
  const std::shared_ptr<FileSystem> cached = WithBlockCache(
      slow,
      {.block_bytes = 10, .capacity_bytes = 40, .max_age = std::chrono::seconds(5), .clock = [&] { return now; }});
};

TEST_F(BlockCacheTest, FetchesOnlyTheMissingBlocksAndNeighboursTogether) {
  EXPECT_EQ(Fetched(12, 3), (Fetches{{10, 10}}));
  EXPECT_EQ(Fetched(10, 10), Fetches());
  EXPECT_EQ(Fetched(9, 22), (Fetches{{0, 10}, {20, 20}}));
  EXPECT_EQ(Fetched(94, 1), (Fetches{{90, 5}}));
  EXPECT_EQ(Fetched(94, 1, "b"), (Fetches{{90, 5}}));
}

TEST_F(BlockCacheTest, EvictsTheBlockThatWasUsedLongestAgo) {
  Fetched(0, 40);
  Fetched(0, 1);
  Fetched(50, 1);
  EXPECT_EQ(Fetched(0, 40), (Fetches{{10, 10}}));
}

TEST_F(BlockCacheTest, AReadLargerThanTheCacheGoesPastIt) {
  Fetched(0, 1);
  EXPECT_EQ(Fetched(3, 41), (Fetches{{3, 41}}));
  EXPECT_EQ(Fetched(0, 11), (Fetches{{10, 10}}));
}

TEST_F(BlockCacheTest, ABlockExpiresHoweverOftenItIsUsed) {
  Fetched(0, 1);
  now += std::chrono::seconds(5);
  EXPECT_EQ(Fetched(0, 1), Fetches());
  now += std::chrono::milliseconds(1);
  EXPECT_EQ(Fetched(0, 1), (Fetches{{0, 10}}));
}

TEST_F(BlockCacheTest, ANewVersionDropsTheBlocksOfTheOld) {
  Fetched(0, 20, "b");
  Fetched(0, 20);
  const auto old = cached->Open("a").value();
  slow->version = "2";
  EXPECT_EQ(Fetched(0, 20), (Fetches{{0, 20}}));
  slow->version = "1";
  EXPECT_EQ(Fetched(0, 20, "b"), Fetches());

  slow->version = "";
  for (const int seed : {1, 2}) {
    slow->contents = SampleBytes(95, seed);
    EXPECT_EQ(Fetched(0, 1), (Fetches{{0, 10}}));
  }
  EXPECT_EQ(ReadRange(*old, 0, 20).value(), SampleBytes(20));
}

TEST_F(BlockCacheTest, AFetchThatFailsOrThrowsIsNotKept) {
  const auto file = cached->Open("a").value();
  slow->on_fetch = [] { return absl::UnavailableError("down"); };
  EXPECT_TRUE(FailsWith(ReadRange(*file, 0, 1).status(), "down"));
  slow->on_fetch = []() -> absl::Status { throw std::runtime_error("thrown"); };
  EXPECT_THROW(ReadRange(*file, 0, 1).IgnoreError(), std::runtime_error);
  slow->on_fetch = absl::OkStatus;
  EXPECT_EQ(Fetched(0, 1).size(), 3);
}

TEST_F(BlockCacheTest, ThreadsFetchDifferentBlocksAtOnceAndEachOnlyOnce) {
  // No fetch ends until all three have begun, and every thread has started.
  std::latch all_there(3 + 12);
  slow->on_fetch = [&] { return all_there.arrive_and_wait(), absl::OkStatus(); };
  std::vector<std::jthread> threads;
  for (int64_t thread = 0; thread < 12; ++thread) {
    threads.emplace_back([&, offset = thread % 3 * 10, file = cached->Open("a").value()] {
      all_there.count_down();
      EXPECT_EQ(ReadRange(*file, offset, 10).value(), slow->contents.substr(offset, 10));
    });
  }
  threads.clear();
  EXPECT_EQ(slow->TakeFetches().size(), 3);
}

TEST_F(BlockCacheTest, ThreadsGetTheRightBytesThroughEvictionsAndFailures) {
  std::atomic<int> fetches = 0;
  slow->on_fetch = [&] { return ++fetches % 7 == 0 ? absl::UnavailableError("down") : absl::OkStatus(); };
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, engine = std::mt19937(thread)]() mutable {
      for (int read = 0; read < 300; ++read) {
        const int64_t offset = engine() % 50;
        const int64_t count = engine() % 45;
        const auto bytes = ReadRange(*cached->Open(engine() % 2 == 0 ? "a" : "b").value(), offset, count);
        EXPECT_TRUE(bytes.ok() ? *bytes == slow->contents.substr(offset, count) : absl::IsUnavailable(bytes.status()));
      }
    });
  }
}

}  // namespace
}  // namespace spool
