#include <thread>

#include "tests/expect.h"

namespace spool {
namespace {

TEST(TensorTest, ReportsItsDTypeShapeAndDevice) {
  const Tensor x = Constant<int32_t>({1, 2, 3, 4, 5, 6}, {2, 3});
  EXPECT_EQ(x.spec(), (TensorSpec{DType::kI32, {2, 3}}));
  EXPECT_EQ(x.size(), 6);
  EXPECT_EQ(x.dim(-1), 3);
  EXPECT_EQ(x.dim(2), 0);
  EXPECT_EQ(x.device(), "cpu:0");
}

TEST(TensorTest, ConvertsElementsAsItReadsThem) {
  const Tensor x = F64({-1.9, 0, 2.5, 1e30, kNan});
  EXPECT_EQ(x.ToVector<int32_t>().value(), (std::vector<int32_t>{-1, 0, 2, INT32_MAX, 0}));
  EXPECT_EQ(x.ToVector<bool>().value(), (std::vector<bool>{true, false, true, true, true}));
  float pair[2];
  ASSERT_TRUE(Succeeds(Slice(x, 0, 1, 3).CopyTo(absl::MakeSpan(pair))));
  EXPECT_EQ(pair[1], 2.5F);
}

TEST(TensorTest, StoresHalvesInTheirStandardBitPatterns) {
  const Tensor x = F64({1, -2, 65504, 1e6, 1 + 0x1p-11, 0x1p-24});
  std::vector<int> f16;
  for (const Float16 value : Cast(x, DType::kF16).ToVector<Float16>().value_or(std::vector<Float16>())) {
    f16.push_back(value.bits);
  }
  EXPECT_EQ(f16, (std::vector<int>{0x3C00, 0xC000, 0x7BFF, 0x7C00, 0x3C00, 0x0001}));
  EXPECT_EQ(Cast(Scalar(1 + 0x1.8p-7), DType::kBF16).Item<BFloat16>()->bits, 0x3F82);
  EXPECT_TRUE(Holds(Constant<BFloat16>({{0xC040}}), 1, {-3}));
}

TEST(TensorTest, RefusesReadsThatDoNotFit) {
  EXPECT_TRUE(FailsWith(Ones({2, 3}).Item<float>().status(), "Item: f32[2,3] has 6 elements, not 1"));
  EXPECT_TRUE(FailsWith(Tensor().ToVector<float>().status(), "ToVector: the tensor is undefined"));
}

TEST(TensorTest, PrintsReadably) {
  EXPECT_EQ(ToString(Scalar(2.5)), "f64[] 2.5");
  EXPECT_EQ(ToString(Constant<bool>({true, false})), "bool[2] [true, false]");
  EXPECT_EQ(ToString(Constant<int64_t>({1, -20, 300, 4}, {2, 2})), "i64[2,2]\n[[  1, -20],\n [300,   4]]");
  EXPECT_EQ(ToString(Ones({2, 1, 1}, DType::kU8)), "u8[2,1,1]\n[[[1]],\n\n [[1]]]");
  EXPECT_EQ(ToString(Arange(2000)), "i64[2000] [0, 1, 2, ..., 1997, 1998, 1999]");
  EXPECT_EQ(ToString(Zeros({0, 3})), "f32[0,3] []");
  EXPECT_EQ(ToString(Tensor()), "<undefined>");
  EXPECT_EQ(ToString(Zeros(-1)), "<error: Zeros: the shape [-1] has a negative size>");
}

TEST(TensorTest, OutlivesItsThreadAndItsContext) {
  Tensor large;
  Tensor small;
  std::thread([&] {
    const auto cpu = MakeContext<CpuContext>();
    const ContextScope scope(*cpu);
    large = Arange(1000) * 2;
    small = Scalar(3.0) * 2;
  }).join();
  EXPECT_TRUE(Holds(Sum(large) + small, {}, {999006}));
}

struct Body {
  auto Fields() { return std::tie(position, name, extras); }

  Tensor position;
  std::string name;
  std::map<int, std::pair<double, std::optional<Tensor>>> extras;
};

TEST(TreeTest, VisitsTheTensorsOfNestedContainersInOrder) {
  std::tuple tree(std::vector{Scalar(1)},
                  Body{Scalar(2), "ball", {{7, {0.5, Scalar(4)}}, {3, {0.5, Scalar(3)}}, {5, {}}}});
  std::vector<double> seen;
  ForEachTensor(tree, [&](const Tensor& leaf) { seen.push_back(Values(leaf)[0]); });
  EXPECT_EQ(seen, (std::vector<double>{1, 2, 3, 4}));
}

TEST(TensorTest, AssigningBracesLetsGoOfTheValue) {
  const Tensor kept = Ones(2);
  Tensor copy = kept;
  copy = {};
  EXPECT_TRUE(kept.handle()->unique());
}

}  // namespace
}  // namespace spool
