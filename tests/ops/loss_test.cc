#include "tests/expect.h"

namespace spool {
namespace {

// The rows give the classes probabilities of 1/4 and 3/4, and of 2/3 and 1/3.
Tensor Logits() { return Log(F64({1, 3, 2, 1}, {2, 2})); }

TEST(LossTest, ClassWeightsScaleEachLossAndTheMeanDividesByThem) {
  const Tensor classes = Constant<int64_t>({0, 1});
  EXPECT_TRUE(Holds(CrossEntropy(Logits(), classes, {.reduction = Reduction::kNone, .weight = F64({2, 5})}), 2,
                    {2 * std::log(4), 5 * std::log(3)}, 1e-15));
  EXPECT_TRUE(Holds(CrossEntropy(Logits(), classes, {.weight = F64({2, 5})}), {},
                    {(2 * std::log(4) + 5 * std::log(3)) / 7}, 1e-15));
  EXPECT_TRUE(
      Holds(CrossEntropy(Logits(), classes, {.ignore_index = 1, .weight = F64({2, 5})}), {}, {std::log(4)}, 1e-15));
}

TEST(LossTest, ClassWeightsApplyToSmoothingAndToProbabilities) {
  const double first = 0.75 * 2 * std::log(4) + 0.25 * 5 * std::log(4. / 3);
  const double second = 0.25 * 2 * std::log(1.5) + 0.75 * 5 * std::log(3);
  EXPECT_TRUE(Holds(CrossEntropy(Logits(), Constant<int64_t>({0, 1}), {.label_smoothing = 0.5, .weight = F64({2, 5})}),
                    {}, {(first + second) / 7}, 1e-15));
  EXPECT_TRUE(Holds(CrossEntropy(Logits(), F64({0.75, 0.25, 0.25, 0.75}, {2, 2}), {.weight = F64({2, 5})}), {},
                    {(first + second) / 2}, 1e-15));
}

TEST(LossTest, AConfidentAnswerKeepsItsTinyLossAndGradient) {
  const auto loss = [](const Tensor& x) { return CrossEntropy(x, Scalar<int64_t>(0)) * std::exp(60); };
  EXPECT_TRUE(Holds(loss(Constant<float>({60, 0})), {}, {1}, 1e-6));
  EXPECT_TRUE(Holds(Grad(loss)(Constant<float>({60, 0})), 2, {-1, 1}, 1e-6));
}

}  // namespace
}  // namespace spool
