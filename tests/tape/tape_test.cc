#include <pthread.h>
#include <thread>

#include "tests/expect.h"

namespace spool {
namespace {

class TapeTest : public testing::Test {
 protected:
  explicit TapeTest(const TapeOptions& options = {}) : tape(options) {}

  CpuContext cpu;
  Tape tape;
  TapeContext taping{&cpu, &tape, GradientRegistry::Default()};
  ContextScope recording{taping};
};

class PersistentTapeTest : public TapeTest {
 protected:
  PersistentTapeTest() : TapeTest({.persistent = true}) {}
};

TEST_F(TapeTest, SumsGradientsOfATensorUsedTwice) {
  const Tensor x = tape.Watch(F64({1, 2}));
  EXPECT_TRUE(Holds(tape.ComputeGradient(x * x + 3 * x, x).value()[0], 2, {5, 7}));
}

TEST_F(TapeTest, WeighsSeveralTargetsByTheirSeeds) {
  const Tensor x = tape.Watch(F64({1, 2}));
  const Tensor square = x * x;
  const Tensor seeds[] = {F64({10, 100}), {}, F64({1, 1})};
  const std::vector<Tensor> gradients =
      tape.ComputeGradient({square, Sum(square), x}, {x, square}, {.seeds = seeds}).value();
  EXPECT_TRUE(AllMatch(gradients, {F64({23, 405}), F64({11, 101})}));
}

TEST_F(TapeTest, AConsumedTapeRefusesReuseAndItsTensorsBecomeValues) {
  const Tensor x = tape.Watch(Scalar(3.0));
  const Tensor y = x * x;
  ASSERT_TRUE(tape.ComputeGradient(y, x).ok());
  EXPECT_TRUE(FailsWith(tape.ComputeGradient(y, x).status(),
                        "consumed the tape; to compute several gradients, create it with"));
  EXPECT_TRUE(FailsWith(tape.Watch(y), "the tape has finished"));
  const ContextScope outside(cpu);
  EXPECT_TRUE(Holds(y + x, {}, {12}));
}

TEST_F(TapeTest, RefusesBadArgumentsWithoutBeingConsumed) {
  const Tensor plain = F64({1, 2});
  const Tensor x = tape.Watch(plain);
  const Tensor y = x * x;
  EXPECT_TRUE(FailsWith(tape.ComputeGradient(y, plain).status(), "does not track source 0, f64[2]; Watch it first"));
  EXPECT_TRUE(FailsWith(tape.ComputeGradient(y, x, {.seeds = {Ones(3)}}).status(), "the seed for f64[2] is f32[3]"));
  EXPECT_TRUE(FailsWith(tape.ComputeGradient(y, x, {.seeds = {plain, plain}}).status(), "2 seeds for 1 targets"));
  EXPECT_TRUE(FailsWith(tape.ComputeGradient(y + Ones(5), x).status(), "Add: cannot broadcast"));
  EXPECT_TRUE(FailsWith(tape.Watch(Arange(2)), "Watch: cannot differentiate with respect to i64[2]"));
  Tensor gradient;
  ASSERT_TRUE(Succeeds(tape.ComputeGradient(y, x, {&gradient, 1}, {})));
  EXPECT_TRUE(Holds(gradient, 2, {2, 4}));
}

TEST_F(PersistentTapeTest, ASourceWithNoEffectGetsZerosOrAnError) {
  const Tensor x = tape.Watch(Scalar(2.0));
  const Tensor unused = tape.Watch(Ones({2, 3}));
  const Tensor y = Exp(x);
  EXPECT_TRUE(Matches(tape.ComputeGradient(y, {x, unused}).value()[1], Zeros({2, 3})));
  EXPECT_TRUE(FailsWith(tape.ComputeGradient(y, {x, unused}, {.unconnected = Unconnected::kError}).status(),
                        "source 1, f32[2,3], has no effect"));
}

TEST_F(PersistentTapeTest, GoesOnRecordingBetweenGradients) {
  const Tensor x = tape.Watch(Scalar(3.0));
  const Tensor y = x * x;
  EXPECT_TRUE(Holds(tape.ComputeGradient(y, x).value()[0], {}, {6}));
  EXPECT_EQ(tape.size(), 1);
  EXPECT_TRUE(Holds(tape.ComputeGradient(y * y, x).value()[0], {}, {108}));
}

TEST_F(TapeTest, ReadingAValueMidwayChangesNoGradient) {
  const Tensor x = tape.Watch(Scalar(3.0));
  const Tensor y = x * x;
  EXPECT_EQ(y.Item<double>().value(), 9);
  EXPECT_EQ(ToString(y), "f64[] 9");
  EXPECT_TRUE(Holds(tape.ComputeGradient(y * x, x).value()[0], {}, {27}));
}

TEST_F(TapeTest, BackwardUsesTheValuesOfTheForwardPass) {
  const Variable w(Sample(100));
  const Tensor before = w.Read() * 1;
  ASSERT_TRUE(Succeeds(tape.Watch(w)));
  const Tensor loss = Sum(w * w);
  ASSERT_TRUE(Succeeds(nn::Adam({w}).Step({before})));
  ASSERT_TRUE(Succeeds(w.Assign(w + 5)));
  EXPECT_TRUE(Matches(tape.ComputeGradient(loss, w).value()[0], 2 * before));
}

TEST_F(TapeTest, NoGradientPassesThroughAnAssignment) {
  const Tensor x = tape.Watch(Scalar(3.0));
  const Variable stored(x * x);
  EXPECT_TRUE(Holds(tape.ComputeGradient(stored * x, x).value()[0], {}, {9}));
}

TEST_F(TapeTest, PausedOpsGiveConstants) {
  const Tensor x = tape.Watch(Scalar(3.0));
  Tensor square;
  {
    const PauseRecording paused;
    square = x * x;
    EXPECT_TRUE(Holds(Grad(Square)(x), {}, {6}));
  }
  EXPECT_EQ(tape.size(), 0);
  EXPECT_TRUE(Holds(tape.ComputeGradient(square * x, x).value()[0], {}, {9}));
}

TEST_F(TapeTest, RecordsOnlyOpsOnTrackedValues) {
  const OperationPtr op = taping.CreateOperation();
  op->Reset(ops::kMul);
  op->AddInput(Scalar(2.0));
  EXPECT_FALSE(tape.ShouldRecord(*op));
  op->AddInput(tape.Watch(Scalar(3.0)));
  EXPECT_TRUE(tape.ShouldRecord(*op));
  Tensor product;
  ASSERT_TRUE(Succeeds(op->Execute({&product, 1})));
  const AbstractOperation* backing = cast<TapeOperation>(op.get())->GetBackingOperation();
  EXPECT_EQ(&backing->context(), &cpu);
  EXPECT_EQ(&backing->def(), &ops::kMul);
  EXPECT_EQ(tape.size(), 1);
}

TEST_F(TapeTest, SavesOnlyWhatTheNeededRulesRead) {
  const Tensor x = tape.Watch(Abs(Ones(1024)));
  const Tensor loss = Sum(Exp((x + 1) * 2 - x));
  EXPECT_EQ(cpu.memory().live_bytes, 2 * 4096);  // x, and the result of Exp.
  EXPECT_TRUE(tape.ComputeGradient(loss, x).ok());
  EXPECT_EQ(cpu.memory().live_bytes, 4096);
}

TEST_F(TapeTest, DeleteTraceFreesABranchThatNothingUses) {
  const Tensor x = tape.Watch(Abs(Ones(1024)));
  Tensor first = Exp(x);
  Tensor second = Exp(first);
  tape.DeleteTrace(first);
  EXPECT_EQ(tape.size(), 2);
  tape.DeleteTrace(second);
  EXPECT_EQ(tape.size(), 0);
  EXPECT_TRUE(FailsWith(first + 1, "an input was given to DeleteTrace"));
  EXPECT_TRUE(FailsWith(tape.ComputeGradient(second, x).status(), "target 0 was given to DeleteTrace"));
  first = second = {};
  EXPECT_EQ(cpu.memory().live_bytes, 4096);
  EXPECT_TRUE(Matches(tape.ComputeGradient(3 * x, x).value()[0], Full(1024, 3)));
}

TEST_F(TapeTest, ATrackedTensorIsRefusedWhereTheTapeCannotSee) {
  const Tensor x = tape.Watch(Scalar(3.0));
  const Tensor value = StopGradient(x);
  std::thread([&] {
    EXPECT_TRUE(
        FailsWith(x * 2, "Mul: a tape is tracking this tensor, but cannot see this op. Use the tensor on the thread"));
    EXPECT_TRUE(Holds(value * 2, {}, {6}));
  }).join();
}

TEST(DeepTapeTest, AMillionOpsFitOnASmallStack) {
  const auto body = [](void*) -> void* {
    const auto chain = [](Tensor x) {
      for (int i = 0; i < 500'000; ++i) x = Reshape(x * 1.000001, i % 2 == 0 ? Shape(1) : Shape());
      return x;
    };
    EXPECT_TRUE(Holds(Grad(chain)(Scalar(1.0)), {}, {std::pow(1.000001, 500'000)}, 1e-9));
    // This tape is freed whole, without a backward pass.
    EXPECT_TRUE(Vjp(chain, Scalar(1.0)).value.ok());
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, 256 << 10), 0);
  pthread_t thread;
  ASSERT_EQ(pthread_create(&thread, &attributes, body, nullptr), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

}  // namespace
}  // namespace spool
