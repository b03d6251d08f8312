#include <atomic>
#include <thread>

#include "tests/expect.h"

namespace spool {
namespace {

TEST(VariableTest, CopiesShareACellAndReadsAreSnapshots) {
  const Variable v(F64({1, 2}));
  const Tensor before = v.Read();
  ASSERT_TRUE(Succeeds(Variable(v).Assign(v * 10)));
  EXPECT_TRUE(Holds(before, 2, {1, 2}));
  EXPECT_TRUE(Holds(v, 2, {10, 20}));
}

TEST(VariableTest, AFailedAssignmentChangesNothing) {
  const Variable a(F64({1, 2}));
  const Variable b(Scalar(3.0));
  EXPECT_TRUE(FailsWith(a.Assign(Ones(2)), "Assign: cannot store f32[2] in a variable of f64[2]"));
  EXPECT_TRUE(FailsWith(AssignAll({a, b}, {F64({5, 6}), Zeros(-1)}), "negative size"));
  EXPECT_TRUE(FailsWith(AssignAll({a, b}, {F64({5, 6})}), "1 values for 2 variables"));
  EXPECT_TRUE(Holds(a, 2, {1, 2}));
}

TEST(VariableTest, CarriesTheErrorOfItsInitialValue) {
  EXPECT_TRUE(FailsWith(Variable(Zeros(-1)).Read(), "Zeros: "));
  EXPECT_TRUE(FailsWith(Variable().Read(), "undefined"));
}

TEST(VariableTest, AReaderNeverSeesAHalfFinishedUpdate) {
  const Variable weights(Zeros(4096));
  nn::Adam adam({weights});
  std::atomic<bool> done = false;
  std::thread trainer([&] {
    for (int step = 0; step < 2000; ++step) EXPECT_TRUE(Succeeds(adam.Step({Ones(4096)})));
    done = true;
  });
  while (!done) {
    const Tensor snapshot = weights.Read();
    EXPECT_TRUE(Matches(Min(snapshot), Max(snapshot)));
  }
  trainer.join();
}

}  // namespace
}  // namespace spool
