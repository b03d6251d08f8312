#include <random>

#include "tests/backends/cpu/instruction_sets.h"
#include "tests/expect.h"

namespace spool {
namespace {

SPOOL_ON_EACH_INSTRUCTION_SET(ConvKernelTest);

// Convolution from its definition, with both gradients of Sum(y * cotangent).
struct DirectConv {
  DirectConv(const Tensor& x, const Tensor& w, const Tensor& cotangent, const ConvOptions& options)
      : y(cotangent.size()), dx(x.size()), dw(w.size()) {
    const std::vector<double> xs = Values(x);
    const std::vector<double> ws = Values(w);
    const std::vector<double> gs = Values(cotangent);
    // Tests are not optimised, so the inner loop calls as little as it can.
    const int64_t height = x.dim(2);
    const int64_t width = x.dim(3);
    const int64_t channels = w.dim(1);
    const int64_t filter_height = w.dim(2);
    const int64_t filter_width = w.dim(3);
    const int64_t filter_size = channels * filter_height * filter_width;
    const int64_t row_step = options.dilation[0];
    const int64_t column_step = options.dilation[1];
    for (int64_t out = 0; out < cotangent.size(); ++out) {
      const int64_t filter = out / cotangent.dim(3) / cotangent.dim(2) % w.dim(0);
      const int64_t image = out / (cotangent.size() / x.dim(0));
      const int64_t first_plane = image * x.dim(1) + filter / (w.dim(0) / options.groups) * channels;
      const int64_t top = out / cotangent.dim(3) % cotangent.dim(2) * options.stride[0] - options.padding[0];
      const int64_t left = out % cotangent.dim(3) * options.stride[1] - options.padding[1];
      for (int64_t tap = 0; tap < filter_size; ++tap) {
        const int64_t plane = first_plane + tap / filter_width / filter_height;
        const int64_t row = top + tap / filter_width % filter_height * row_step;
        const int64_t column = left + tap % filter_width * column_step;
        if (row < 0 || row >= height || column < 0 || column >= width) continue;
        const int64_t in = (plane * height + row) * width + column;
        y[out] += xs[in] * ws[filter * filter_size + tap];
        dx[in] += gs[out] * ws[filter * filter_size + tap];
        dw[filter * filter_size + tap] += gs[out] * xs[in];
      }
    }
  }

  std::vector<double> y, dx, dw;
};

void CompareWithTheDefinition(const Tensor& x, const Tensor& w, const ConvOptions& options) {
  const auto [y, pullback] = Vjp([&](const Tensor& a, const Tensor& b) { return Conv(a, b, options); }, x, w);
  const Tensor cotangent = Sample(y.shape(), 2);
  const auto [dx, dw] = pullback(cotangent);
  const DirectConv want(x, w, cotangent, options);
  ASSERT_TRUE(Holds(y, y.shape(), want.y, 1e-12));
  ASSERT_TRUE(Holds(dx, x.shape(), want.dx, 1e-12));
  ASSERT_TRUE(Holds(dw, w.shape(), want.dw, 1e-12));

  const auto narrow = [](const Tensor& wide) { return Cast(wide, DType::kF32); };
  const auto in_f32 = Vjp([&](const Tensor& a, const Tensor& b) { return Conv(a, b, options); }, narrow(x), narrow(w));
  const auto [narrow_dx, narrow_dw] = in_f32.pullback(narrow(cotangent));
  ASSERT_TRUE(AllMatch({in_f32.value, narrow_dx, narrow_dw}, {narrow(y), narrow(dx), narrow(dw)}, 1e-4));
}

TEST_P(ConvKernelTest, MatchesTheDefinitionWithBothGradients) {
  std::mt19937 engine(0);
  const auto up_to = [&](int most) { return static_cast<int64_t>(engine() % most + 1); };
  for (int trial = 0; trial < 40; ++trial) {
    // Every fourth is depthwise, and every fifth has several panels of filters. The first is cut into many chunks.
    const bool depthwise = trial % 4 == 3;
    const ConvOptions options{
        {up_to(3), up_to(2)}, {up_to(4) - 1, up_to(5) - 1}, {up_to(2), up_to(2)}, depthwise ? up_to(20) : up_to(3)};
    const int64_t channels = trial == 0 ? 40 : depthwise ? 1 : up_to(4);
    const int64_t filters = depthwise ? 1 : trial % 5 == 4 ? up_to(140) : up_to(4);
    const Tensor x = Sample({trial == 0 ? 2 : up_to(10), channels * options.groups,
                             trial == 0 ? 90 : 4 + up_to(trial == 3 ? 60 : 6), trial == 0 ? 70 : 6 + up_to(20)});
    const Tensor w = Sample({filters * options.groups, channels, up_to(3), up_to(4)}, 1);
    ASSERT_NO_FATAL_FAILURE(CompareWithTheDefinition(x, w, options)) << trial;
  }
}

TEST_P(ConvKernelTest, ManyChannelsUnderSmallFiltersMatchTheDefinition) {
  // Images, groups, channels, filters, height, width, and the two paddings.
  constexpr int64_t kLayers[][8] = {{1, 1, 16, 17, 12, 12, 1, 1},  {5, 2, 17, 16, 7, 9, 0, 2},
                                    {3, 1, 19, 131, 7, 7, 1, 0},   {2, 1, 67, 16, 8, 8, 5, 3},
                                    {11, 1, 16, 16, 14, 17, 1, 1}, {1, 1, 16, 16, 2, 141, 1, 1}};
  for (const auto& [images, groups, channels, filters, height, width, above, beside] : kLayers) {
    const Tensor x = Sample({images, groups * channels, height, width});
    const Tensor w = Sample({groups * filters, channels, 3, 3}, 1);
    ASSERT_NO_FATAL_FAILURE(CompareWithTheDefinition(x, w, {{1, 1}, {above, beside}, {1, 1}, groups})) << x.spec();
  }
}

TEST_P(ConvKernelTest, FewChannelsUnderManyFiltersMatchTheDefinition) {
  // Images, groups, channels, filters, side, kernel, stride, padding and dilation. Some leave edges or gaps unread.
  constexpr int64_t kLayers[][9] = {{2, 1, 3, 17, 24, 7, 2, 3, 1},
                                    {1, 2, 1, 4, 11, 3, 1, 0, 2},
                                    {3, 3, 2, 9, 10, 2, 3, 0, 1},
                                    {2, 1, 4, 16, 5, 4, 2, 6, 1},
                                    {1, 1, 1, 300, 9, 3, 4, 1, 1}};
  for (const auto& [images, groups, channels, filters, side, kernel, stride, padding, dilation] : kLayers) {
    const Tensor x = Sample({images, groups * channels, side, side + 1});
    const Tensor w = Sample({groups * filters, channels, kernel, kernel}, 1);
    const ConvOptions options{{stride, stride}, {padding, padding}, {dilation, dilation}, groups};
    ASSERT_NO_FATAL_FAILURE(CompareWithTheDefinition(x, w, options)) << x.spec();
  }
}

TEST_P(ConvKernelTest, NarrowGroupsAndSinglePixelsMatchTheDefinitionInEitherLayout) {
  // Groups, channels, filters, kernel and stride.
  constexpr int64_t kLayers[][5] = {{9, 4, 4, 3, 1},   {19, 1, 3, 3, 2}, {8, 3, 1, 2, 2},
                                    {17, 1, 1, 3, 1},  {3, 1, 1, 4, 1},  {1, 1, 1, 5, 1},
                                    {1, 64, 70, 1, 1}, {1, 64, 9, 1, 2}, {3, 5, 20, 1, 1}};
  for (const auto& [groups, channels, filters, kernel, stride] : kLayers) {
    const Tensor w = Sample({groups * filters, channels, kernel, kernel}, 1);
    const ConvOptions options{{stride, stride}, {kernel / 2, kernel / 2}, {1, 1}, groups};
    for (const Tensor& x :
         {Sample({2, groups * channels, 17, 18}), Permute(Sample({2, 17, 18, groups * channels}), {0, 3, 1, 2})})
      ASSERT_NO_FATAL_FAILURE(CompareWithTheDefinition(x, w, options)) << x.spec();
  }
}

TEST_P(ConvKernelTest, AnInfinityOrAHugeValueDoesNotBecomeNan) {
  const Tensor w = Full({16, 16, 3, 3}, 0x1p-10, DType::kF64);
  for (const double large : {kInf, 0x1.8p1023}) {
    const Tensor place = Reshape(Arange(16 * 14 * 14), {1, 16, 14, 14});
    const Tensor x = Where(place == 89 || place == 90, large, Zeros({}, DType::kF64));
    const auto [y, pullback] = Vjp([&](const Tensor& filters) { return Conv(x, filters); }, w);
    const Tensor cotangent = Full(y.shape(), 0x1p-10, DType::kF64);
    const DirectConv want(x, w, cotangent, {.stride = {1, 1}, .padding = {0, 0}, .dilation = {1, 1}});
    EXPECT_TRUE(Holds(y, y.shape(), want.y, 1e-12));
    EXPECT_TRUE(Holds(pullback(cotangent), w.shape(), want.dw, 1e-12));
  }
}

TEST_P(ConvKernelTest, GivesTheSameBitsCompiledAndOnAnyNumberOfThreads) {
  const auto loss = [](const Tensor& x, const Tensor& w, const Tensor& bias) {
    return Sum(Square(Tanh(Conv(x, w, {.padding = 1}) + bias)));
  };
  const Tensor x = Sample({13, 20, 15, 18}, 0, -1, 1, DType::kF32);
  const Tensor w = Sample({35, 20, 3, 3}, 1, -0.1, 0.1, DType::kF32);
  const Tensor bias = Sample({35, 1, 1}, 2, -1, 1, DType::kF32);
  const auto layer = [&](const Tensor& images) { return Tanh(Conv(images, w, {.padding = 1}) + bias); };
  const auto [dx, dw] = Grad<0, 1>(loss)(x, w, bias);
  const Tensor y = layer(x);
  CpuContext several({.threads = 5, .widest = GetParam().second});
  const ContextScope scope(several);
  const auto [shared_dx, shared_dw] = Grad<0, 1>(loss)(x, w, bias);
  EXPECT_TRUE(AllMatch({shared_dx, shared_dw, Compile(layer)(x)}, {dx, dw, y}));
}

}  // namespace
}  // namespace spool
