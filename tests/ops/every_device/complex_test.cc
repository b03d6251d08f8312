// Complex tensors beside the rest of the library. tests/reference/complex.jsonl has their ordinary values.
#include <complex>

#include "tests/expect.h"

namespace spool {
namespace {

using namespace std::complex_literals;
using Z = std::complex<double>;

Tensor SampleComplex(const Shape& shape, int seed = 0) { return ViewAsComplex(Sample(shape.Then(2), seed)); }

TEST(ComplexTest, ConvertsToAndFromCppNumbers) {
  const Tensor z = Constant<Z>({1.0 + 2i, -0.5i});
  EXPECT_EQ(ToString(z), "c128[2] [1+2i, -0-0.5i]");
  EXPECT_EQ(Cast(z, DType::kC64).ToVector<Z>().value(), (std::vector<Z>{1.0 + 2i, -0.5i}));
  EXPECT_EQ(Scalar(3).Item<std::complex<float>>().value(), 3.0F);
  EXPECT_TRUE(Matches(Cast(z * Constant<float>({0, 1}), DType::kBool), Constant<bool>({false, true})));
  EXPECT_TRUE(Matches(Full(2, 1.5, DType::kC128), Constant<Z>({1.5, 1.5})));
  EXPECT_TRUE(FailsWith(z.ToVector<double>().status(), "cannot read c128[2] as f64"));
  EXPECT_TRUE(FailsWith(Cast(z, DType::kF32), "Cast: f32 cannot hold the imaginary part"));
}

TEST(ComplexTest, ACppNumberWidensNothing) {
  EXPECT_TRUE(Matches(Constant<float>({2}) * 1i + 1, Constant<std::complex<float>>({1.0F + 2if})));
  EXPECT_TRUE(Matches(0.1i * F64({1}), Constant<Z>({0.1i})));
  EXPECT_TRUE(Matches(Arange(2) - 1i, Constant<std::complex<float>>({-1if, 1.0F - 1if})));
  EXPECT_TRUE(Matches(Constant<Z>({0.1i, 0.1}) == 0.1i, Constant<bool>({true, false})));
}

TEST(ComplexTest, IsRightAtItsEdges) {
  const auto at = [](Z z) { return Scalar(z); };
  EXPECT_TRUE(Matches(at({1e300, 1e300}) / at({2e300, 0}), at({0.5, 0.5})));
  EXPECT_TRUE(Matches(at({1e-300, 0}) / at({0, 1e-300}), at({0, -1})));
  EXPECT_TRUE(Matches(1 / at({kInf, 1}), at(0)));
  EXPECT_TRUE(Matches(Abs(at({3e300, 4e300})), Scalar(5e300), 1e-15));
  EXPECT_TRUE(Matches(Sqrt(Constant<Z>({{-4, 0}, {-4, -0.0}, 0})), Constant<Z>({2i, -2i, 0})));
  EXPECT_TRUE(Matches(Exp(at(1000)), at(kInf)));
  EXPECT_TRUE(Matches(Tanh(at({1000, 1})), at(1)));
  EXPECT_TRUE(Matches(Pow(at(0), Constant<Z>({0, 0.5 + 1i})), Constant<Z>({1, 0})));
  EXPECT_TRUE(Matches(at({kInf, 1}) * 2, at({kInf, 2})));
  EXPECT_TRUE(Matches(Grad([](const Tensor& z) { return Abs(z) + Angle(z); })(at(0)), at(0)));
  EXPECT_TRUE(Matches(Grad([](const Tensor& z) { return RealPart(Pow(z + 1, 1) + Pow(z, 2)); })(at(0)), at(1)));
}

TEST(ComplexTest, WhatHasNoMeaningIsRefused) {
  const Tensor z = SampleComplex({2, 2});
  EXPECT_TRUE(FailsWith(z < 1, "Less: is not defined for c128[2,2]"));
  EXPECT_TRUE(FailsWith(Max(z), "Max: is not defined for c128[2,2]"));
  EXPECT_TRUE(FailsWith(z + SampleComplex(3), "Add: cannot broadcast c128[2,2] with c128[3]"));
  EXPECT_TRUE(FailsWith(Concat({z, SampleComplex({1, 3})}), "cannot join c128[2,2] and c128[1,3]"));
  EXPECT_TRUE(FailsWith(Grad([](const Tensor& x) { return Sum(x); })(z), "must return one floating number"));
  EXPECT_TRUE(FailsWith(Jacobian([](const Tensor& x) { return x; })(z), "has two directions"));
  for (const Tensor& result : {Relu(z), Softmax(z), Sort(z), Det(z), Clip(z, 0, 1), MseLoss(z, z), LogSumExp(z, 0),
                               LayerNorm(z), Silu(z), Floor(z), ArgMax(z, 0), Remainder(z, 2)})
    EXPECT_TRUE(FailsWith(result, "c128[2,2]"));
}

TEST(ComplexTest, ViewsShareMemoryWhereTheyCan) {
  const Tensor pairs = Sample({3, 4});
  const Tensor middle = Slice(pairs, 1, 1, 3);
  EXPECT_EQ(Address(Transpose(Unsqueeze(ViewAsComplex(middle), 0))), Address(middle));
  for (const Tensor& x :
       {middle, Slice(pairs, 1, 0, 4, 2), Transpose(Slice(pairs, 0, 0, 2)), Slice(Sample({3, 3}), 1, 1, 3)}) {
    const Tensor expected = MakeComplex(Select(x, 1, 0), Select(x, 1, 1));
    EXPECT_EQ(ViewAsComplex(x).ToVector<Z>().value(), expected.ToVector<Z>().value());
    EXPECT_TRUE(Matches(Compile(ViewAsComplex)(x), expected));
  }
  const auto sliced = [](const Tensor& x) { return ViewAsComplex(Slice(x + 1, 1, 1, 3)); };
  EXPECT_EQ(Compile(sliced)(pairs).ToVector<Z>().value(), sliced(pairs).ToVector<Z>().value());
}

TEST(ComplexTest, PassesThroughLoopsBranchesAndCustomGradients) {
  const auto cubed = [](const Tensor& z) { return z * z * z; };
  const auto looped = [](const Tensor& z) {
    using State = std::pair<Tensor, Tensor>;
    const auto step = [&](const State& s) { return State(s.first * z, s.second + 1); };
    const Tensor square = While([](const State& s) { return s.second < 1; }, step, State(z, Scalar(0))).first;
    const auto times = Checkpoint([&](const Tensor& w) { return w * z; });
    const auto same = CustomGradient([](const Tensor& w) { return w; },
                                     [](const Tensor&, const Tensor&, const Tensor& g) { return g; });
    const auto [last, all] = Scan([](const Tensor& sum, const Tensor& w) { return std::pair(sum + w, w); },
                                  ZerosLike(z), Stack({square / 2, square / 2}));
    return same(Cond(
        Sum(Abs(z)) > 0, times, [](const Tensor& w) { return w; }, last / 2 + Select(all, 0, 0)));
  };
  const auto derivatives = [](const auto& f) {
    return [=](const Tensor& z) {
      const auto gradient = Grad([&](const Tensor& at) { return Sum(ImagPart(Sin(f(at)))); });
      return Stack({f(z), gradient(z), Jvp(gradient, z, Conj(z)).tangent});
    };
  };
  const Tensor z = SampleComplex({2, 3});
  EXPECT_TRUE(Matches(derivatives(looped)(z), derivatives(cubed)(z), 1e-12));
  EXPECT_TRUE(Matches(Compile(Vmap(derivatives(looped)))(z), Vmap(derivatives(cubed))(z), 1e-12));
  EXPECT_TRUE(Succeeds(CheckGradients(cubed, z, {.order = 3})));
}

TEST(ComplexTest, AVariableDescendsAgainstItsGradient) {
  const Variable z(Zeros(2, DType::kC128));
  const Tensor target = Constant<Z>({1.0 + 2i, -3i});
  const auto step = Compile([&](const Tensor& to) {
    const Tensor gradient = Grad([&](const Tensor& at) { return Square(Norm(at - to)); })(z.Read());
    z.Assign(z - gradient / 4).IgnoreError();
    return gradient;
  });
  for (int i = 0; i < 5; ++i) ASSERT_TRUE(Succeeds(step(target).status()));
  EXPECT_TRUE(Matches(z.Read(), target * (31.0 / 32), 1e-14));
}

}  // namespace
}  // namespace spool
