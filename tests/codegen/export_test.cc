#include <spool/io/file_systems/file.h>

#include "tests/codegen/exported.h"
#include "tests/scalar/differences.h"

namespace spool {
namespace {

using Tensors = std::vector<Tensor>;

Tensor F32Sample(const Shape& shape, int seed = 0) { return Sample(shape, seed, -1, 1, DType::kF32); }

TEST(ExportTest, TrainsANetworkAndSharesItWithAnotherFunction) {
  Generator rng(3);
  nn::Sequential net{nn::Conv2d(1, 3, 3, rng),
                     nn::BatchNorm(3),
                     Relu,
                     [](const Tensor& x) { return Flatten(MaxPool(x, {.kernel_size = 2}), 1); },
                     nn::Dropout(0.25, rng),
                     nn::Linear(12, 8, rng),
                     nn::LayerNorm(8),
                     Tanh,
                     nn::Linear(8, 4, rng)};
  nn::Adam adam(nn::Parameters(net), {.learning_rate = 0.01, .eps = 1e-3});
  const auto learn = [&](const Tensor& x, const Tensor& y) {
    return adam.Minimize([&] { return CrossEntropy(net(x), y); });
  };
  const auto predict = [&](const Tensor& x) {
    nn::SetTraining(net, false);
    const Tensor chances = Softmax(net(x));
    nn::SetTraining(net, true);
    return chances;
  };
  const Tensor labels = Constant<int64_t>({0, 3, 1, 2, 3});
  const Tensor one = F32Sample({1, 1, 6, 6});
  Exported exported({{"learn", TraceGraph(learn, F32Sample({5, 1, 6, 6}), labels).value()},
                     {"predict", TraceGraph(predict, one).value()}});
  for (int step = 0; step < 6; ++step) {
    const Tensor x = F32Sample({5, 1, 6, 6}, step);
    EXPECT_TRUE(exported.Call(0, {x, labels + 1}).empty());
    EXPECT_EQ(exported.result(), 1);
    EXPECT_TRUE(AllMatch(exported.Call(0, {x, labels}), {learn(x, labels)}, 1e-4));
    EXPECT_TRUE(AllMatch(exported.Call(1, {one}), {predict(one)}, 1e-4));
  }
}

TEST(ExportTest, DrawsWhatAGeneratorWould) {
  Generator rng(UINT64_MAX - 5);
  const auto draw = [&](const Tensor& high) {
    return Tensors{RandomUniform({3, 3}, rng), RandomUniform(4, rng, {.dtype = DType::kF64}),
                   RandomInteger(5, -3, 1000, rng), RandomInteger(2, 0, high, rng), RandomPermutation(9, rng)};
  };
  const Tensor high = Scalar<int64_t>(17);
  Exported exported(TraceGraph(draw, high).value());
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(AllMatch(exported({high}), draw(high)));
}

TEST(ExportTest, WritesBranchesAndLoops) {
  const Variable count(Scalar<int64_t>(0));
  const auto f = [&](const Tensor& x, const Tensor& rows) {
    const auto step = [&](const std::pair<Tensor, Tensor>& carry, const Tensor& row) {
      const Tensor halved = While([](const Tensor& v) { return Max(Abs(v)) > 0.3; },
                                  [&](const Tensor& v) {
                                    count.Assign(count + 1).IgnoreError();
                                    return v / 2;
                                  },
                                  row + carry.second);
      return std::pair(std::pair(Flip(carry.second, 0), carry.first), Cond(Sum(row) > 0, Sin, Neg, halved));
    };
    const auto [last, outputs] = Scan(step, std::pair(x, Cos(x)), Transpose(rows), {.reverse = true});
    const Tensor slope = Grad([&](const Tensor& v) {
      return Sum(
          Scan([](const Tensor& h, const Tensor& e) { return std::pair(Tanh(h * e), h); }, v, Transpose(rows)).second);
    })(x);
    return Tensors{last.first, last.second, outputs, slope, x, x, count.Read()};
  };
  for (const int64_t width : {2, 150}) {
    for (const int64_t length : {0, 1, 5}) {
      Exported exported(TraceGraph(f, Sample(width), Sample({width, length})).value());
      for (int seed = 0; seed < 2; ++seed) {
        const Tensors inputs = {Sample(width, seed), Sample({width, length}, seed + 2)};
        EXPECT_TRUE(AllMatch(exported(inputs), f(inputs[0], inputs[1]), 1e-12));
      }
    }
  }
}

Eigen::Vector2<Real> Quadrants(const Eigen::Vector2<Real>& z) {
  if (z[0] < 0) return {z[0] * z[1], z[1] < 0 ? exp(z[1]) : sin(z[0])};
  return z * z[1];
}

TEST(ExportTest, WritesEveryPathOfTheExamples) {
  const auto f = Vmap(Jacobian(Lift(Quadrants, {.cache_size = 1})));
  const Tensor first = F64({1, 1, 2, 2}, {2, 2});
  const Tensor second = F64({-1, 1, 2, 2}, {2, 2});
  const Tensor third = F64({3, -1, -2, -2}, {2, 2});
  const std::string path = TemporaryPath("quadrants.c");
  EXPECT_TRUE(FailsWith(ExportC(TraceGraph(f, first).value(), path, {.examples = {{second}}}),
                        "a branch that no example took"));
  EXPECT_FALSE(internal::StatPath(path).ok());
  EXPECT_TRUE(FailsWith(ExportC(TraceGraph(f, first).value(), path, {.examples = {{Sample(3)}}}),
                        "example 0: input 0 must be f64[2,2]"));

  Exported whole(TraceGraph(f, first).value(), {.examples = {{second}, {third}}});
  for (int seed = 0; seed < 12; ++seed)
    EXPECT_TRUE(AllMatch(whole({Sample({2, 2}, seed)}), {f(Sample({2, 2}, seed))}, 1e-14));

  Exported part(TraceGraph(f, first).value(), {.examples = {{second}}, .allow_untaken_branches = true});
  EXPECT_TRUE(AllMatch(part({second}), {f(second)}, 1e-14));
  EXPECT_TRUE(part({third}).empty());
  EXPECT_EQ(part.result(), 2);
}

// The longer one is cut into several functions.
TEST(ExportTest, KeepsAnInfiniteSlopeOutOfOtherDerivatives) {
  for (const int steps : {10, 1200}) {
    const auto jacobian = Jacobian(Lift([steps](Eigen::Vector3<Real> z) {
      z[2] += sqrt(z[0] * z[0] + z[1] * z[1]);
      for (int i = 0; i < steps; ++i) z = Eigen::Vector3<Real>(z[1], z[2], z[0] + 0.001 * z[1] * sin(z[2]));
      return z;
    }));
    Exported exported(TraceGraph(jacobian, Sample(3)).value());
    for (const Tensor& x : {Sample(3), F64({0, 0, 0.5})}) {
      ASSERT_TRUE(Holds(All(IsFinite(jacobian(x))), {}, {1}));
      EXPECT_TRUE(AllMatch(exported({x}), {jacobian(x)}, 1e-10));
    }
  }
}

TEST(ExportTest, NamesTheOpThatItCannotWrite) {
  const auto fails = [](const TensorFunction& f, const Tensor& x, std::string_view text) {
    return FailsWith(ExportC(TraceGraph(f, x).value(), TemporaryPath("refused.c")), text);
  };
  EXPECT_TRUE(fails(
      [](const Tensor& x) {
        return Cond(
            Sum(x) > 0, Det, [](const Tensor& v) { return Sum(v); }, x);
      },
      Sample({2, 2}), "cannot write the op Det as C"));
  EXPECT_TRUE(
      fails(Grad(Lift([](Real x) { return lgamma(x); })), Scalar(1.0), "the op Polygamma (in derivative of Lift)"));
  EXPECT_TRUE(fails([](const Tensor& x) { return Exp(x); }, Ones(2, DType::kF16), "the op Exp of f16[2]"));
}

TEST(ExportTest, ChecksNamesBeforeTheyEnterTheSource) {
  const Graph graph = TraceGraph([](const Tensor& x) { return x + 1; }, Sample(2)).value();
  for (const std::string name :
       {"", "2fast", "a b", "f(); int g", "_f", "é", "double", "class", "sinf", "y1", "main", "free", "NAN"})
    EXPECT_TRUE(FailsWith(ExportC(graph, TemporaryPath("named.c"), {.name = name}), "the name")) << name;
  EXPECT_TRUE(FailsWith(ExportC({{"f", graph}, {"f", graph}}, TemporaryPath("named.c")), "is in use"));
  EXPECT_TRUE(FailsWith(ExportC({{"state", graph}}, TemporaryPath("named.c")), "is in use"));
  EXPECT_TRUE(FailsWith(ExportC(graph, TemporaryPath("named.h")), "must end in"));
  EXPECT_TRUE(FailsWith(ExportC(graph, TemporaryPath("missing/named.c")), "ExportC"));

  const Variable total(Scalar(1.0));
  Graph counting =
      TraceGraph([&](const Tensor& x) { return total.Assign(total + x).ok() ? total.Read() : x; }, Scalar(1.0)).value();
  for (GraphValue& value : counting.values) value.name = "*/ }; #error\n";
  EXPECT_TRUE(AllMatch(Exported(counting)({Scalar(2.0)}), {Scalar(3.0)}));
}

}  // namespace
}  // namespace spool
