#include "tests/devices/gate.h"

namespace spool {
namespace {

TEST(CancellationTest, StopsQueuedOpsAndNoOthers) {
  AsyncContext async;
  const ContextScope scope(async);
  const Gate gate;
  const CancellationToken token;
  const Tensor x = F64({1});
  const Tensor before = Gate::Pass(x);
  Tensor queued;
  {
    const CancellationScope outer(token);
    const CancellationScope inner((CancellationToken()));
    queued = Exp(x);
  }
  const Tensor after = x + 1;
  token.Cancel();
  Gate::Open();
  EXPECT_EQ(queued.status(), absl::CancelledError("Exp: cancelled"));
  EXPECT_TRUE(Holds(before + after, {1}, {3}));
}

TEST(CancellationTest, StopsABackwardPassHalfway) {
  const CancellationToken token;
  int pulled = 0;
  const auto cancelling =
      CustomGradient([](const Tensor& x) { return x * 1; },
                     [&](const Tensor&, const Tensor&, const Tensor& g) { return ++pulled, token.Cancel(), g; });
  const Variable w(F64({2}));
  nn::Adam adam({w});
  const auto loss = [&] { return Sum(cancelling(cancelling(w.Read()))); };
  {
    const CancellationScope scope(token);
    EXPECT_EQ(adam.Minimize(loss).status(), absl::CancelledError("Minimize: cancelled"));
    EXPECT_TRUE(absl::IsCancelled(adam.Step({F64({1})})));
  }
  EXPECT_EQ(pulled, 1);
  EXPECT_TRUE(Holds(w, {1}, {2}));
  EXPECT_TRUE(Holds(adam.steps(), {}, {0}));
  EXPECT_TRUE(adam.Minimize(loss).ok());
}

const CancellationToken* to_cancel = nullptr;

absl::Status CancelAndCopy(const CpuKernelCall& call) {
  if (to_cancel != nullptr) std::jthread([] { to_cancel->Cancel(); }).join();
  call.out<double>()[0] = call.in<double>(0)[0];
  return absl::OkStatus();
}
constexpr CpuKernel kCancelKernel{CancelAndCopy};
constexpr OpDef kCancel{.name = "Cancel", .shape_rule = SameAsInputShape, .cpu_kernel = &kCancelKernel};

TEST(CancellationTest, StopsACompiledStepWithItsVariablesIntact) {
  ASSERT_TRUE(EnableCpus(2).ok());
  // On one device it runs compiled, and on two it is replayed.
  for (const Device other : {"cpu:0", "cpu:1"}) {
    const Variable w(F64({2}));
    Generator rng(0);
    nn::Adam adam({w});
    const auto step = Compile([&](const Tensor& x) {
      const Tensor loss = adam.Minimize([&] { return Sum(w * RandomUniform(1, rng)); });
      return OpCall(kCancel, ToDevice(loss + x, other)).Run();
    });
    const CancellationToken token;
    {
      const CancellationScope scope(token);
      to_cancel = &token;
      EXPECT_EQ(step(F64({1})).status(), absl::CancelledError("Compile: cancelled"));
      to_cancel = nullptr;
    }
    EXPECT_TRUE(Holds(w, {1}, {2}));
    EXPECT_TRUE(Matches(rng.state(), Generator(0).state()));
    EXPECT_TRUE(step(F64({1})).ok());
    EXPECT_TRUE(Holds(adam.steps(), {}, {1}));
  }
}

TEST(CancellationTest, StopsALoopThatNeverEnds) {
  const auto forever = [](const Tensor& x) {
    return While([](const Tensor& y) { return y > 0; }, [](const Tensor& y) { return y + 1; }, x);
  };
  for (const bool compiled : {false, true}) {
    const CancellationToken token;
    const CancellationScope scope(token);
    const std::jthread other([&] { std::this_thread::sleep_for(std::chrono::milliseconds(20)), token.Cancel(); });
    EXPECT_TRUE(absl::IsCancelled((compiled ? Compile(forever)(Scalar(1.0)) : forever(Scalar(1.0))).status()));
  }
}

}  // namespace
}  // namespace spool
