// Imported and quantised models, on every device.
#include "tests/expect.h"

namespace spool {
namespace {

Tensor SlopeOfSquares(const std::function<Tensor(const Tensor&)>& f, const Tensor& x) {
  return Grad([&](const Tensor& z) { return Sum(Square(f(z))); })(x);
}

TEST(ModelsOnDevicesTest, AnOnnxModelRunsWhereItWasLoaded) {
  Generator rng(0);
  const nn::Sequential net{nn::Conv2d(1, 2, 3, rng), Tanh, nn::MaxPool({.kernel_size = 2}), nn::Flatten(),
                           nn::Linear(8, 3, rng)};
  const auto named = [&](const TensorMap& inputs) { return TensorMap{{"y", net(inputs.at("x"))}}; };
  ASSERT_TRUE(Succeeds(SaveOnnx(named, {{"x", Zeros({1, 1, 6, 6})}}, "mem://on_device.onnx").status()));
  const OnnxModel model = LoadOnnx("mem://on_device.onnx").value();
  const auto f = [&](const Tensor& x) { return model(x); };
  const Tensor x = Sample({3, 1, 6, 6}, 0, -1, 1, DType::kF32);
  EXPECT_EQ(f(x).device(), x.device());
  EXPECT_TRUE(Matches(Compile(f)(x), net(x), 1e-5));
  EXPECT_TRUE(Matches(SlopeOfSquares(f, x), SlopeOfSquares(net, x), 1e-5));
}

TEST(ModelsOnDevicesTest, AQuantizedLayerLoadsAndPassesGradients) {
  Generator rng(0);
  const nn::Linear wide(70, 3, rng);
  const nn::SkipInit skip;
  const nn::Linear narrow = nn::Quantized(nn::Linear(70, 3, rng));
  ASSERT_TRUE(Succeeds(nn::LoadStateDict(narrow, nn::StateDict(wide)).status()));
  const Tensor x = Sample({2, 70}, 0, -1, 1, DType::kF32);
  EXPECT_TRUE(Matches(narrow(x), wide(x), 5e-3));
  EXPECT_TRUE(
      Matches(Compile([&](const Tensor& z) { return SlopeOfSquares(narrow, z); })(x), SlopeOfSquares(wide, x), 5e-3));
}

}  // namespace
}  // namespace spool
