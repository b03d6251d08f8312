// The derivatives of GridSample and ScatterReduce. tests/onnx/ holds their values against ONNX Runtime's.
#include "tests/expect.h"
#include "tests/under_transforms.h"

namespace spool {
namespace {

TEST(GridSampleTest, HasDerivativesInTheImageAndTheGrid) {
  const Tensor image = Sample({1, 2, 3, 4}, 0);
  const Tensor grid = Sample({1, 2, 2, 2}, 1, -1.4, 1.4);
  for (const GridSampleMode mode : {GridSampleMode::kLinear, GridSampleMode::kCubic}) {
    for (const GridPadding padding : {GridPadding::kZeros, GridPadding::kBorder, GridPadding::kReflection}) {
      ExpectDerivativesMatchDifferences([&](const Tensor& x) { return GridSample(x, grid, {mode, padding}); }, image);
      ExpectDerivativesMatchDifferences([&](const Tensor& at) { return GridSample(image, at, {mode, padding}); }, grid);
    }
  }
  EXPECT_FALSE(GridSample(image, Sample({1, 2, 2, 3})).ok());
}

TEST(ScatterReduceTest, FoldsRepeatedIndices) {
  const Tensor x = F64({2, -1, 5});
  const Tensor places = Constant<int64_t>({0, 1, 0, 0});
  const Tensor updates = F64({3, -4, 0.5, -2});
  const auto with = [&](ScatterReduction reduction) {
    return [=](const Tensor& given) { return ScatterReduce(x, places, given, 0, reduction); };
  };
  EXPECT_TRUE(Holds(with(ScatterReduction::kProd)(updates), 3, {-6, 4, 5}));
  EXPECT_TRUE(Holds(with(ScatterReduction::kMax)(updates), 3, {3, -1, 5}));
  EXPECT_TRUE(Holds(with(ScatterReduction::kMin)(updates), 3, {-2, -4, 5}));
  for (const ScatterReduction reduction : {ScatterReduction::kProd, ScatterReduction::kMax, ScatterReduction::kMin})
    ExpectDerivativesMatchDifferences(with(reduction), updates);
  EXPECT_FALSE(ScatterReduce(x, places + 2, updates, 0, ScatterReduction::kMax).ok());
}

}  // namespace
}  // namespace spool
