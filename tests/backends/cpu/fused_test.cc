// The fused kernels against their definitions, at widths on both sides of each vector size.
#include "tests/backends/cpu/instruction_sets.h"
#include "tests/expect.h"

namespace spool {
namespace {

SPOOL_ON_EACH_INSTRUCTION_SET(FusedKernelTest);

using Unary = Tensor (*)(const Tensor&);

Tensor Across(Tensor (*reduce)(const Tensor&, const Axes&, const ReduceOptions&), const Tensor& x, const Axes& axes) {
  return reduce(x, axes, {.keep_dims = true});
}

Tensor Standardised(const Tensor& x, const Axes& axes) {
  const Tensor centred = x - Across(Mean, x, axes);
  return centred / Sqrt(Across(Mean, Square(centred), axes) + 1e-5);
}

TEST_P(FusedKernelTest, ValuesAndGradientsMatchTheDefinitions) {
  const std::pair<Unary, Unary> pairs[] = {
      {[](const Tensor& x) { return Softmax(x); }, [](const Tensor& x) { return Exp(x) / Across(Sum, Exp(x), -1); }},
      {[](const Tensor& x) { return LogSoftmax(x); }, [](const Tensor& x) { return x - Log(Across(Sum, Exp(x), -1)); }},
      {[](const Tensor& x) { return LayerNorm(x); }, [](const Tensor& x) { return Standardised(x, -1); }},
      {[](const Tensor& x) { return RmsNorm(x); },
       [](const Tensor& x) { return x / Sqrt(Across(Mean, Square(x), -1) + 1e-6); }},
      {[](const Tensor& x) { return GroupNorm(x, 1); },
       [](const Tensor& x) {
         return Standardised(x, {1, 2});
       }},
      {[](const Tensor& x) { return BatchNorm(x); },
       [](const Tensor& x) {
         return Standardised(x, {0, 2});
       }},
  };
  for (const int64_t width : {3, 8, 17, 67, 1100}) {
    const Tensor x = Sample({2, 3, width}, 1, -3, 3, DType::kF32);
    const Tensor g = Sample({2, 3, width}, 2, -1, 1, DType::kF32);
    const auto results = [&](Unary f, DType dtype, DType compared_as) {
      const Tensor slope = Grad([&](const Tensor& at) { return Sum(f(at) * g); })(Cast(x, dtype));
      return std::vector{Cast(f(Cast(x, dtype)), compared_as), Cast(slope, compared_as)};
    };
    for (const auto& [fused, defined] : pairs) {
      for (const DType dtype : {DType::kF32, DType::kF64}) {
        EXPECT_TRUE(AllMatch(results(fused, dtype, dtype), results(defined, DType::kF64, dtype),
                             dtype == DType::kF32 ? 4e-6 : 1e-13));
      }
    }
  }
}

}  // namespace
}  // namespace spool
