// Communicators of threads. ranks_test.cc runs on them too.
#include <spool/devices/ranks/transport.h>

#include "tests/devices/ranks.h"

namespace spool {

void OnEachRank(const RankBody& body, const CommunicatorOptions& options) {
  for (const int size : {2, 4}) OnThreads(ConnectThreads(size, options), body);
}

namespace {

TEST(CommunicatorTest, LeavesTensorsAsTheyAreWhenAlone) {
  const Communicator alone;
  const Tensor x = F64({1, 2, 3, 4}, {2, 2});
  for (const Tensor& y : {AllReduce(x, alone, ReduceOp::kMean), AllReduce(x, alone, ReduceOp::kMax),
                          Broadcast(x, alone), AllGather(x, alone, 1), ReduceScatter(x, alone), Shard(x, alone)}) {
    EXPECT_TRUE(Matches(y, x));
  }
  EXPECT_TRUE(Succeeds(alone.Barrier()));
  EXPECT_TRUE(FailsWith(Broadcast(x, alone, 1), "Broadcast: there is no rank 1 among 1"));
}

TEST(CommunicatorTest, ShardsWrapAroundToOneSize) {
  const std::vector<Communicator> ranks = ConnectThreads(3);
  EXPECT_TRUE(Holds(Shard(Arange(7), ranks[0]), {3}, {0, 1, 2}));
  EXPECT_TRUE(Holds(Shard(Arange(7), ranks[2]), {2}, {5, 6}));
  EXPECT_TRUE(Holds(Shard(Arange(1), ranks[2]), {0}, {}));
}

TEST(CommunicatorTest, TellsTheOthersOfAnArgumentThatItRefuses) {
  const std::vector<Communicator> ranks = ConnectThreads(2);
  const Tensor waiting = ReduceScatter(Zeros(4), ranks[0]);
  EXPECT_TRUE(FailsWith(ReduceScatter(Zeros(3), ranks[1]), "cannot split an axis of size 3 evenly among 2 ranks"));
  EXPECT_TRUE(FailsWith(waiting, "ReduceScatter: rank 1 failed: ReduceScatter: cannot split"));
}

TEST(CommunicatorTest, NamesTheRanksThatAreGone) {
  std::vector<Communicator> ranks = ConnectThreads(4);
  EXPECT_TRUE(Succeeds(ranks[0].CheckHealth()));
  ranks[1] = ranks[3] = {};
  EXPECT_TRUE(FailsWith(ranks[0].CheckHealth(), "CheckHealth: ranks 1, 3 do not answer"));
}

TEST(CommunicatorTest, CannotBeSavedInAGraph) {
  const std::vector<Communicator> ranks = ConnectThreads(2);
  const absl::StatusOr<Graph> graph = TraceGraph([&](const Tensor& x) { return AllReduce(x, ranks[1]); }, Zeros(2));
  ASSERT_TRUE(Succeeds(graph.status()));
  EXPECT_NE(ToString(*graph).find("ranks=rank 1 of 2"), std::string::npos);
  EXPECT_TRUE(FailsWith(SaveGraph(*graph, TemporaryPath("collective.graph")), "which no file can hold"));
}

// The only rank, whose sums of gradients do not finish until the test lets them.
class HeldTransport final : public internal::Transport {
 public:
  explicit HeldTransport(std::atomic<int>& buckets, std::atomic<bool>& released)
      : buckets_(buckets), released_(released) {}

  absl::Status Start(const internal::Exchange& exchange) override {
    held_ = exchange.input.dtype() == DType::kF64;
    buckets_ += held_ ? 1 : 0;
    return absl::OkStatus();
  }
  absl::StatusOr<bool> Poll() override { return std::this_thread::yield(), !held_ || released_; }
  int rank() const override { return 0; }
  int size() const override { return 1; }
  void Send(int, std::string) override {}
  std::optional<internal::Message> Receive(bool) override { return std::nullopt; }
  void Ping(int) override {}
  std::vector<internal::Peer> peers() const override { return {internal::Peer()}; }
  void Abort(const std::string&) override {}
  std::string failure() const override { return ""; }

 private:
  std::atomic<int>& buckets_;
  std::atomic<bool>& released_;
  bool held_ = false;
};

std::atomic<int> buckets_started;
std::atomic<bool> backward_went_on;

// It ends only if a bucket has been started before it, and that bucket ends only after it.
absl::Status MeetBucket(const CpuKernelCall& call) {
  while (buckets_started == 0) std::this_thread::yield();
  backward_went_on = true;
  std::copy_n(call.in<double>(0), call.output().size(), call.out<double>());
  return absl::OkStatus();
}
constexpr CpuKernel kMeetKernel{MeetBucket};
constexpr OpDef kMeet{.name = "Meet", .shape_rule = SameAsInputShape, .cpu_kernel = &kMeetKernel};

TEST(CommunicatorTest, SendsABucketWhileTheBackwardPassGoesOn) {
  const auto slow_to_differentiate =
      CustomGradient([](const Tensor& x) { return x * 1; },
                     [](const Tensor&, const Tensor&, const Tensor& g) { return OpCall(kMeet, g).Run(); });
  for (const bool compiled : {false, true}) {
    buckets_started = 0;
    backward_went_on = false;
    const Communicator ranks(std::make_unique<HeldTransport>(buckets_started, backward_went_on),
                             {.timeout = std::chrono::seconds(30)});
    const Variable first(F64({2}));
    const Variable last(F64({3}));
    nn::Sgd sgd({first, last}, {.learning_rate = 1}, {.ranks = ranks, .bucket_bytes = 1});
    const auto step = [&] { return sgd.Minimize([&] { return Sum(slow_to_differentiate(first.Read()) * last); }); };
    EXPECT_TRUE(Holds(compiled ? Compile(step)() : step(), {}, {6}));
    EXPECT_EQ(buckets_started, 2);
    EXPECT_TRUE(Holds(first, {1}, {-1}));
    EXPECT_TRUE(Holds(last, {1}, {1}));
  }
}

}  // namespace
}  // namespace spool
