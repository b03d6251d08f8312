#include <stdexcept>

#include "tests/devices/gate.h"
#include "tests/devices/ranks.h"

namespace spool {
namespace {

TEST(AsyncContextTest, GivesPendingTensorsAndShapeErrorsAtOnce) {
  AsyncContext async;
  const Gate gate;
  Tensor y;
  {
    const ContextScope scope(async);
    y = Sum(Gate::Pass(F64({1, 2, 3, 4, 5, 6}, {2, 3})), 1);
    EXPECT_EQ(y.spec(), (TensorSpec{DType::kF64, 2}));
    EXPECT_EQ(y.device(), "cpu");
    EXPECT_TRUE(y.handle()->pending());
    EXPECT_TRUE(FailsWith(y + Zeros(3, DType::kF64), "Add: cannot broadcast f64[2] with f64[3]"));
  }
  Gate::Open();
  EXPECT_TRUE(Holds(y * 2, {2}, {12, 30}));
  EXPECT_TRUE(Holds(Compile([&](const Tensor& x) { return x + y; })(y), {2}, {12, 30}));
  EXPECT_TRUE(Succeeds(async.Wait()));
  EXPECT_FALSE(y.handle()->pending());
}

TEST(AsyncContextTest, MakesAnOpWaitForRoom) {
  AsyncContext async({.max_in_flight = 3});
  const Gate gate;
  std::atomic<int> queued = 0;
  std::jthread caller([&] {
    const ContextScope scope(async);
    Tensor y = F64({1});
    for (; queued < 10; ++queued) y = Gate::Pass(y);
    EXPECT_TRUE(Holds(y, {1}, {1}));
  });
  while (queued < 3) std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_EQ(queued, 3);
  EXPECT_EQ(async.in_flight(), 3);
  Gate::Open();
}

TEST(AsyncContextTest, PutsAKernelsErrorOnlyOnWhatDependsOnIt) {
  AsyncContext async;
  const ContextScope scope(async);
  const Variable v(F64({7}));
  const Tensor x = F64({1, 2});
  const Tensor bad = Exp(Take(x, Constant<int64_t>({5})));
  const Tensor good = x + 1;
  EXPECT_TRUE(FailsWith(async.Wait(), "Take: "));
  EXPECT_TRUE(FailsWith(bad, "Take: "));
  EXPECT_TRUE(Holds(good, {2}, {2, 3}));
  EXPECT_TRUE(FailsWith(v.Assign(bad * 2), "Take: "));
  EXPECT_TRUE(Holds(v, {1}, {7}));

  EXPECT_FALSE(async.Wait().ok());
  async.ClearError();
  EXPECT_TRUE(Holds(good * 2, {2}, {4, 6}));
  EXPECT_TRUE(Succeeds(async.Wait()));
}

TEST(AsyncContextTest, DrainsWhenDestroyed) {
  Tensor y = F64({0});
  {
    AsyncContext async;
    const ContextScope scope(async);
    for (int i = 0; i < 1000; ++i) y += 1;
  }
  EXPECT_FALSE(y.handle()->pending());
  EXPECT_TRUE(Holds(y, {1}, {1000}));
}

TEST(AsyncContextTest, TrainsToTheSameBits) {
  const Tensor want = WeightsOfOneRank(5);
  AsyncContext async({.max_in_flight = 8});
  const ContextScope scope(async);
  Lesson lesson(0, {});
  EXPECT_TRUE(Succeeds(lesson.Train(5)));
  const auto [x, y] = lesson.stream.Next();
  EXPECT_TRUE(FailsWith(lesson.Step(x, y + 3), "CrossEntropy"));
  EXPECT_TRUE(Matches(lesson.Weights(), want));
}

TEST(AsyncContextTest, RunsOnTheDeviceOfTheCallersScope) {
  ASSERT_TRUE(EnableCpus(2).ok());
  AsyncContext async;
  const ContextScope scope(async);
  const DeviceScope placed("cpu:1");
  const Tensor there = Arange(3);
  const Tensor back = ToDevice(there + Constant<int64_t>({1, 1, 1}), "cpu");
  EXPECT_EQ(there.device(), "cpu:1");
  EXPECT_EQ(back.device(), "cpu");
  EXPECT_TRUE(Holds(back, {3}, {1, 2, 3}));
}

TEST(AsyncContextTest, SurvivesAnErrorHandlerThatThrows) {
  AsyncContext async;
  const ContextScope scope(async);
  SetErrorHandler([](const absl::Status&) { throw std::runtime_error("from the handler"); });
  const absl::Status status = Take(F64({1}), Constant<int64_t>({5})).status();
  SetErrorHandler(nullptr);
  EXPECT_TRUE(FailsWith(status, "Take: "));
}

TEST(AsyncContextTest, RefusesATransformAsItsParent) {
  Tape tape;
  TapeContext taping(&DefaultContext(), &tape, GradientRegistry::Default());
  AsyncContext async(&taping, {});
  const ContextScope scope(async);
  EXPECT_TRUE(FailsWith(Zeros(1), "cannot be a TapeContext"));
}

TEST(AsyncContextTest, PrefetchesTheSameBatchesAndSavesThePositionOfThoseInUse) {
  ASSERT_TRUE(EnableCpus(2).ok());
  Generator rng(3);
  Generator twin(3);
  nn::BatchStream plain({Arange(10)}, rng, {.size = 4});
  nn::BatchStream ahead({Arange(10)}, twin, {.size = 4, .device = "cpu:1", .prefetch = true});
  const std::string path = TemporaryPath("prefetched");
  for (int i = 0; i < 8; ++i) {
    const Tensor batch = ahead.Next()[0];
    EXPECT_EQ(batch.device(), "cpu:1");
    EXPECT_TRUE(Matches(batch, plain.Next()[0]));
    if (i == 3) {
      EXPECT_TRUE(Succeeds(nn::SaveCheckpoint({{"data", ahead}}, path)));
    }
  }
  EXPECT_TRUE(Succeeds(nn::LoadCheckpoint({{"data", ahead}}, path)));
  EXPECT_TRUE(Succeeds(nn::LoadCheckpoint({{"data", plain}}, path)));
  EXPECT_EQ(ahead.example(), 4);
  EXPECT_TRUE(Matches(ahead.Next()[0], plain.Next()[0]));
}

}  // namespace
}  // namespace spool
