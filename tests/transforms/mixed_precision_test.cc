#include "tests/expect.h"

namespace spool {
namespace {

TEST(MixedPrecisionTest, RoundsOnlyTheProductsOfF32) {
  const Tensor x = Full({1, 1}, 1 + 0x1p-10);
  const auto mixed = [](const auto& f) { return WithMixedPrecision(DType::kBF16, f); };
  EXPECT_TRUE(Matches(mixed([&] { return MatMul(x, x); }), Ones({1, 1})));
  EXPECT_TRUE(Matches(mixed([&] { return Conv(Unsqueeze(x, 0), Unsqueeze(x, 0)); }), Ones({1, 1, 1})));
  const Tensor heads = Unsqueeze(x, 0);
  EXPECT_TRUE(Matches(mixed([&] { return Attention(heads, heads, heads, {.mask = x}); }), Ones({1, 1, 1})));
  EXPECT_TRUE(Matches(mixed([&] { return x * x; }), x * x));
  const Tensor wide = Cast(x, DType::kF64);
  EXPECT_TRUE(Matches(mixed([&] { return MatMul(wide, wide); }), wide * wide));
  EXPECT_TRUE(FailsWith(mixed([&] {
                          return MatMul(x, Ones({2, 2}));
                        }),
                        "MatMul: cannot multiply f32[1,1] by f32[2,2]"));
  EXPECT_TRUE(FailsWith(WithMixedPrecision(DType::kI32, [&] { return MatMul(x, x); }), "needs f16 or bf16"));
}

TEST(MixedPrecisionTest, LossScalingSavesGradientsThatF16WouldLose) {
  const auto moved = [](const nn::StepOptions& options) {
    const Variable w(Zeros({1, 1}));
    nn::Sgd sgd({w}, {.learning_rate = 0x1p30}, options);
    const auto step = Compile([&](const Tensor& x) {
      return sgd.Minimize([&] { return WithMixedPrecision(DType::kF16, [&] { return Sum(Linear(x, w)) * 0x1p-30; }); });
    });
    EXPECT_TRUE(step(Ones({1, 1})).ok());
    return w.Read();
  };
  EXPECT_TRUE(Holds(moved({}), {1, 1}, {0}));
  EXPECT_TRUE(Holds(moved({.loss_scaling = nn::LossScaling{}}), {1, 1}, {-1}));
}

}  // namespace
}  // namespace spool
