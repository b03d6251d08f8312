#include <thread>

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

// 1 + 2^-10 is 1 in bf16.
TEST(MixedPrecisionTest, ResultsStayNarrowUntilAnOpNeedsMore) {
  const auto f = [](const Tensor& one) {
    return WithMixedPrecision(DType::kBF16, [&] {
      const Tensor h = Relu(Transpose(MatMul(one, one)));
      const Tensor bit = Full({1, 2}, 0x1p-10);
      const Tensor wide = BroadcastTo(h, {2, 2});
      return std::vector{
          h + 0x1p-10, wide + bit, Sum(Concat({h, h * 0x1p-10})), wide + Concat({bit, bit}), Minimum(h, 1 - 0x1p-10),
          Exp(h)};
    });
  };
  for (const std::vector<Tensor>& results : {f(Ones({1, 1})), Compile(f)(Ones({1, 1}))}) {
    const Tensor more = Full({2, 2}, 1 + 0x1p-10);
    EXPECT_TRUE(AllMatch(results, {Ones({1, 1}), Ones({2, 2}), Full({}, 1 + 0x1p-10), more, Full({1, 1}, 1 - 0x1p-10),
                                   Exp(Ones({1, 1}))}));
  }
}

TEST(MixedPrecisionTest, F16WidensWhatCouldLeaveItsRange) {
  const Tensor x = Full({1, 1}, 20);
  const auto mixed = [&](const auto& f) { return WithMixedPrecision(DType::kF16, [&] { return f(MatMul(x, x)); }); };
  EXPECT_TRUE(Holds(mixed([](const Tensor& h) { return h * h; }), {1, 1}, {160'000}));
  EXPECT_TRUE(Holds(mixed([](const Tensor& h) { return Where(h < 0, h, -1e9); }), {1, 1}, {-1e9}));
  EXPECT_TRUE(Holds(mixed([](const Tensor& h) {
                      return CrossEntropy(Concat({h, h}, 1), Zeros(1, DType::kI64));
                    }),
                    {}, {std::log(2.0)}, 1e-7));
}

TEST(MixedPrecisionTest, ATapeKeepsActivationsInHalfTheMemory) {
  auto& cpu = *cast<DeviceContext>(DefaultContext().FindDevice("cpu"));
  const Variable w(Eye(16));
  const Tensor x = Ones({4096, 16});
  const auto kept = [&](const auto& run) {
    const int64_t before = cpu.memory().live_bytes;
    int64_t during = 0;
    const auto layers = [&] {
      Tensor h = x;
      for (int i = 0; i < 8; ++i) h = Gelu(Linear(h, w));
      return Mean(h);
    };
    Grad(
        [&] {
          Tensor loss = run(layers);
          during = cpu.memory().live_bytes;
          return loss;
        },
        {w})();
    return static_cast<double>(during - before);
  };
  EXPECT_LT(kept([](const auto& f) { return WithMixedPrecision(DType::kBF16, f); }),
            0.55 * kept([](const auto& f) { return f(); }));
}

TEST(MixedPrecisionTest, AWeightIsCastOnceAndItsGradientsAddUpInF32) {
  auto& cpu = *cast<DeviceContext>(DefaultContext().FindDevice("cpu"));
  const Variable w(Zeros({128, 128}));
  const Tensor x = Ones({1, 128});
  const int64_t before = cpu.memory().live_bytes;
  const auto loss = [&] {
    Tensor total = Zeros({});
    for (int i = 0; i < 300; ++i) total += Sum(Linear(x + Linear(x, w), w));
    // A cast for each use would take 20 MB.
    EXPECT_LT(cpu.memory().live_bytes - before, 1 << 20);
    return total;
  };
  // In bf16, a count stops at 256.
  EXPECT_TRUE(Matches(Grad([&] { return WithMixedPrecision(DType::kBF16, loss); }, {w})()[0], Full({128, 128}, 300)));
}

TEST(MixedPrecisionTest, AContextThatOutlastsAnAssignmentSeesTheNewWeight) {
  const Variable w(Ones({1, 1}));
  WithMixedPrecision(DType::kBF16, [&] {
    EXPECT_TRUE(Holds(MatMul(w, w), {1, 1}, {1}));
    std::jthread([&] { EXPECT_TRUE(Succeeds(w.Assign(w + 1))); }).join();
    EXPECT_TRUE(Holds(MatMul(w, w), {1, 1}, {4}));
  });
}

TEST(MixedPrecisionTest, NarrowValuesAreOrdinaryTensorsAfterwards) {
  Tensor escaped;
  const Tensor x = Full({2, 2}, 3);
  const Tensor slope = Grad([&](const Tensor& v) {
    WithMixedPrecision(DType::kBF16, [&] { escaped = MatMul(v, v); });
    return Sum(escaped / 7);
  })(x);
  EXPECT_TRUE(Matches(slope, Full({2, 2}, 12.0 / 7), 0x1p-7));
  std::jthread([&] { EXPECT_TRUE(Matches(escaped / 7, Full({2, 2}, 18) / 7)); }).join();
  const Variable kept(escaped);
  EXPECT_TRUE(Matches(kept, Full({2, 2}, 18)));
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
