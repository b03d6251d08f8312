// Compiled functions with the GPU's own fusions, against the CPU.
#include "tests/backends/cuda/on_gpu.h"

namespace spool {
namespace {

class CudaFusionsTest : public testing::Test {
 protected:
  void TearDown() override { EXPECT_TRUE(Succeeds(TheGpu().fusion_status())); }

  // Its calls as they are, with generated kernels, and replayed.
  template <class F, class... Inputs>
  static List ThreeWays(const F& f, const Inputs&... inputs) {
    const auto compiled = Compile(f);
    List all;
    for (int call = 0; call < 4; ++call) {
      const List results = compiled(inputs...);
      all.insert(all.end(), results.begin(), results.end());
    }
    return all;
  }

  // The loss, its gradients and the state, of which each part is within `share` of its norm from that in plain f32.
  template <class Make>
  static void ExpectNearF32(DType dtype, double share, const Make& make) {
    const auto run = [&](bool mixed) {
      Generator rng(0);
      const auto [model, x, classes] = make(rng);
      List results = ThreeWays(
          [&, &model = model](const Tensor& in, const Tensor& targets) {
            const auto loss = [&] { return CrossEntropy(model(in), targets); };
            auto [value, gradients] =
                ValueAndGrad([&] { return mixed ? WithMixedPrecision(dtype, loss) : loss(); }, nn::Parameters(model))();
            gradients.push_back(value);
            return gradients;
          },
          x, classes);
      for (const auto& [name, variable] : nn::NamedVariables(model)) results.push_back(variable.Read());
      return results;
    };
    const List got = run(true);
    const DeviceScope on_cpu("cpu");
    const List want = run(false);
    const auto norm = [](const Tensor& x) { return *Sqrt(Sum(Square(Cast(x, DType::kF64)))).Item<double>(); };
    for (size_t i = 0; i < got.size(); ++i) {
      ASSERT_TRUE(Succeeds(got[i].status()));
      ASSERT_EQ(got[i].spec(), want[i].spec());
      EXPECT_LE(norm(ToDevice(got[i], "cpu") - want[i]), share * norm(want[i]))
          << dtype << " " << i << " " << want[i].spec();
    }
  }
};

struct Skipping {
  Tensor operator()(const Tensor& x) const { return Relu(path(x) + shortcut(x)); }
  void Visit(nn::Visitor& visit) {
    visit("path", path);
    visit("shortcut", shortcut);
  }

  nn::Sequential path, shortcut;
};

nn::Sequential SmallResNet(Generator& rng) {
  const auto normed = [&](int64_t in, int64_t out, int64_t side) {
    return nn::Sequential{nn::Conv2d(in, out, side, rng, {.padding = side / 2, .bias = false}), nn::BatchNorm(out)};
  };
  return {normed(3, 8, 3),
          Relu,
          nn::MaxPool({.kernel_size = 3, .stride = 2, .padding = 1}),
          Skipping{{normed(8, 6, 1), Relu, normed(6, 16, 3)}, normed(8, 16, 1)},
          Skipping{normed(16, 16, 1), {}},
          [](const Tensor& x) {
            return Mean(x, {2, 3});
          },
          nn::Linear(16, 5, rng)};
}

TEST_F(CudaFusionsTest, AResNetInF64IsThatOfTheCpu) {
  EXPECT_TRUE(AgreesWithCpu(
      [] {
        Generator rng(0);
        const auto net = nn::Clone(SmallResNet(rng), {.dtype = DType::kF64});
        nn::Sgd sgd(nn::Parameters(net), {.learning_rate = 0.1, .momentum = 0.9});
        List results = ThreeWays(
            [&](const Tensor& x) {
              return List{sgd.Minimize([&] { return CrossEntropy(net(x), Integers(4, 2, 5)); })};
            },
            ChannelsLast(Sample({4, 3, 10, 10}, 1)));
        for (const auto& [name, variable] : nn::NamedVariables(net)) results.push_back(variable.Read());
        return results;
      },
      1e-10));
}

TEST_F(CudaFusionsTest, AResNetInMixedPrecisionStaysNearF32) {
  // A rounding that changes a maximum or a sign moves a whole cotangent, so the errors go as the root of the precision.
  ExpectNearF32(DType::kF16, 0.08, [](Generator& rng) {
    return std::tuple{SmallResNet(rng), Sample({8, 3, 12, 12}, 1, -1, 1, DType::kF32), Integers(8, 2, 5)};
  });
}

TEST_F(CudaFusionsTest, ATransformerInMixedPrecisionStaysNearF32) {
  for (const auto& [dtype, share] : {std::pair(DType::kBF16, 0.03), {DType::kF16, 0.004}}) {
    // cuDNN takes only the first width of a head, and the second vocabulary is padded.
    for (const auto& [width, vocabulary] : {std::pair(16, 24), {12, 301}}) {
      ExpectNearF32(dtype, share, [width = width, vocabulary = vocabulary](Generator& rng) {
        const auto gelu = [](const Tensor& x) { return Gelu(x, {.approximate = true}); };
        const auto block = [&] {
          return nn::TransformerBlock(width, 2, rng,
                                      {.feedforward = 32, .dropout = 0, .activation = gelu, .norm_first = true});
        };
        const nn::Sequential net{nn::Embedding(vocabulary, width, rng),
                                 block(),
                                 block(),
                                 nn::LayerNorm(width),
                                 nn::Linear(width, vocabulary, rng),
                                 [](const Tensor& x) { return Flatten(x, 0, 1); }};
        return std::tuple{net, Integers({2, 8}, 1, vocabulary), Integers(16, 2, vocabulary)};
      });
    }
  }
}

TEST_F(CudaFusionsTest, ValuesThatAreNeededElsewhereSurvive) {
  EXPECT_TRUE(AgreesWithCpu([] {
    const auto f = [](const Tensor& x, const Tensor& w) {
      const Tensor logits = x * 2;
      const auto [loss, slope] =
          ValueAndGrad([](const Tensor& v) { return Square(CrossEntropy(v, Integers(6, 3, 4))); })(logits);
      const Tensor plain = Grad([](const Tensor& v) { return CrossEntropy(v, Integers(6, 4, 4)); })(logits);
      const auto [normed, pullback] = Vjp([](const Tensor& v, const Tensor& u) { return LayerNorm(v, u); }, x, w);
      const auto [of_x, of_w] = pullback(logits);
      return List{loss, slope, plain, logits, of_x + Sin(of_w) * x, Relu(normed + x), normed};
    };
    return ThreeWays(f, Sample({6, 4}, 1), Sample(4, 2));
  }));
}

TEST_F(CudaFusionsTest, LongLoopsTakePacksOfAnyLayout) {
  EXPECT_TRUE(AgreesWithCpu(
      [] {
        const auto f = [](const Tensor& x, const Tensor& y, const Tensor& row) {
          const Tensor half = Cast(x, DType::kBF16);
          return List{Cast(Tanh(x * row) + y, DType::kF16) > 9, Abs(half) * 2, Sum(x * row + y, 0), Max(y - x, 1),
                      Mean(Square(x) * 3)};
        };
        const Tensor x = Cast(Floor(Sample({523, 504}, 1, -9, 9)), DType::kF32);
        const auto compiled = Compile(f);
        List results = compiled(x, Scattered(x), Select(x, 0, 3));
        const Tensor odd = Slice(x, 1, 1, 503);
        for (const Tensor& result : compiled(Transpose(odd), Transpose(odd + 1), Select(x, 1, 0)))
          results.push_back(result);
        return results;
      },
      1e-6));
}

// Each writes its variables where they lie once it is recorded.
TEST_F(CudaFusionsTest, AStepKeepsTheOldValuesThatItStillNeeds) {
  EXPECT_TRUE(AgreesWithCpu([] {
    const Variable a(Sample({3, 3}, 1));
    const Variable b(Sample({3, 3}, 2));
    const Variable c(Sample({3, 3}, 3));
    nn::Adam adam({c}, {.learning_rate = 0.1});
    const auto step = Compile([&] {
      const Tensor old_a = a;
      const Tensor old_c = c;
      a.Assign(Transpose(b)).IgnoreError();
      b.Assign(old_c).IgnoreError();
      adam.Step({Transpose(old_c)}).IgnoreError();
      return List{old_a, Select(old_c, 0, 1)};
    });
    List results;
    for (int call = 0; call < 12; ++call) {
      for (const Tensor& result : step()) results.push_back(result + 0);
      if (call == 6) results.push_back(c.Read());
      if (call == 9) a.Assign(Sample({3, 3}, 4)).IgnoreError();
    }
    results.insert(results.end(), {a, b, c});
    return results;
  }));
}

TEST_F(CudaFusionsTest, ARecordedStepOnAFailedInputChangesNothing) {
  const Variable total(Zeros(2));
  const auto step = Compile([&](const Tensor& x) {
    total.Assign(total + x).IgnoreError();
    return x * 2;
  });
  const auto input = [](int64_t index) { return Take(Ones(3), Constant<int64_t>({0, index})); };
  for (int call = 0; call < 5; ++call) step(input(1));
  EXPECT_TRUE(FailsWith(step(input(7)), "index 7 is out of range"));
  EXPECT_TRUE(Holds(step(input(2)), 2, {2, 2}));
  EXPECT_TRUE(Holds(total, 2, {6, 6}));
}

TEST_F(CudaFusionsTest, TwoRunsGiveTheSameBits) {
  const auto run = [] {
    Generator rng(0);
    const nn::Sequential net = SmallResNet(rng);
    nn::Adam adam(nn::Parameters(net));
    ThreeWays(
        [&](const Tensor& x) {
          return List{
              adam.Minimize([&] { return WithMixedPrecision(DType::kBF16, [&] { return Mean(Square(net(x))); }); })};
        },
        Sample({4, 3, 10, 10}, 1, -1, 1, DType::kF32));
    return nn::ParameterValues(net);
  };
  EXPECT_TRUE(AllMatch(run(), run()));
}

}  // namespace
}  // namespace spool
