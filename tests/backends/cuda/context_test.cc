#include <thread>

#include "tests/backends/cuda/on_gpu.h"

namespace spool {
namespace {

Tensor Indices(std::initializer_list<int64_t> values) { return Constant<int64_t>(values); }

TEST(CudaContextTest, RunsOpsWhereTheirInputsAre) {
  const Tensor x = F64({1, 2, 3});
  const DeviceScope on_cpu("cpu");
  EXPECT_EQ(Zeros(2).device(), "cpu");
  EXPECT_EQ(Var(x * 2).device(), "cuda:0");
  EXPECT_TRUE(FailsWith(x + F64({1, 2, 3}), "Add: runs on cuda:0, but f64[3] is on cpu:0; copy it with ToDevice"));
  EXPECT_TRUE(FailsWith(ToDevice(x, "cuda:999"), "ToDevice: there is no device \"cuda:999\""));
  EXPECT_TRUE(FailsWith(CudaContext::Open(999).status(), "there is no GPU 999"));
}

TEST(CudaContextTest, IsInterchangeableWithTheCpuAsTheCurrentContext) {
  const DeviceScope on_cpu("cpu");
  const ContextScope scope(TheGpu());
  const Tensor slope = Grad([](const Tensor& x) { return Sum(x * x); })(F64({1, 2}));
  EXPECT_EQ(slope.device(), "cuda:0");
  EXPECT_TRUE(Holds(slope, 2, {2, 4}));
}

TEST(CudaContextTest, GradientsFlowBackAcrossCopies) {
  const DeviceScope on_cpu("cpu");
  const auto f = Grad([](const Tensor& x) { return Sum(ToDevice(Square(ToDevice(x, "cuda")), "cpu") * x); });
  for (const Tensor& slope : {f(F64({1, 2})), Compile(f)(F64({1, 2}))}) {
    EXPECT_EQ(slope.device(), "cpu");
    EXPECT_TRUE(Holds(slope, 2, {3, 12}));
  }
}

TEST(CudaContextTest, CopiesMoreThanTheStagingMemoryHolds) {
  const DeviceScope on_cpu("cpu");
  const Tensor x = Arange(2'700'001);
  EXPECT_EQ(Sum(ToDevice(ToDevice(x, "cuda"), "cpu") != x).Item<int64_t>().value(), 0);
}

TEST(CudaContextTest, ABadIndexFailsWhatDependsOnItAndNothingElse) {
  const Tensor x = F64({1, 2, 3});
  const Tensor bad = Exp(Take(x, Indices({0, 7})));
  const Tensor good = Take(x, Indices({2, -3}));
  EXPECT_TRUE(FailsWith(bad, "Take: index 7 is out of range for axis 0 of f64[3]"));
  EXPECT_TRUE(Holds(good, 2, {3, 1}));
  EXPECT_TRUE(FailsWith(bad + good, "Take: index 7"));
  EXPECT_TRUE(FailsWith(ToDevice(Take(x, Indices({-4})), "cpu"), "Take: index -4"));
  EXPECT_TRUE(FailsWith(Det(Reshape(Take(x, Indices({5})), {1, 1})), "Take: index 5"));
  EXPECT_TRUE(FailsWith(FloorDiv(Indices({1, 2}), Indices({1, 0})), "FloorDiv: integer division by zero"));
}

TEST(CudaContextTest, AnErrorSurvivesMoreChecksThanCanBeOpen) {
  const Tensor x = F64({1, 2, 3});
  const Tensor index = Indices({1});
  Tensor bad = Take(x, Indices({3}));
  Tensor good = Take(x, index);
  for (int i = 0; i < 300; ++i) {
    bad += Take(x, index);
    good += Take(x, index);
  }
  EXPECT_TRUE(FailsWith(bad, "Take: index 3"));
  EXPECT_TRUE(Holds(good, 1, {602}));
}

TEST(CudaContextTest, AFailedValueIsNeverStored) {
  const Variable v(F64({1, 2}));
  EXPECT_TRUE(FailsWith(v.Assign(Take(v, Indices({1, 2}))), "index 2"));
  EXPECT_TRUE(Succeeds(v.Assign(Take(v, Indices({1, 0})))));
  EXPECT_TRUE(Holds(v, 2, {2, 1}));
  EXPECT_TRUE(FailsWith(Variable(Take(v, Indices({9}))).status(), "index 9"));
}

TEST(CudaContextTest, TheErrorHandlerSeesAKernelsErrorOnceAndMayThrow) {
  static int seen;
  seen = 0;
  const ErrorHandler before = SetErrorHandler([](const absl::Status&) {
    ++seen;
    throw std::runtime_error("stop");
  });
  const Tensor bad = Take(F64({1}), Indices({1}));
  EXPECT_THROW(bad.ok(), std::runtime_error);
  EXPECT_TRUE(FailsWith(bad, "index 1"));
  SetErrorHandler(before);
  EXPECT_EQ(seen, 1);
}

TEST(CudaContextTest, CountsAndCapsItsMemory) {
  TheGpu().ReleaseCachedMemory();
  const int64_t before = TheGpu().memory().live_bytes;
  TheGpu().SetMemoryLimit(before + (3 << 20));
  {
    const Tensor x = Arange(1 << 18);
    EXPECT_EQ(TheGpu().memory().live_bytes, before + (2 << 20));
    const Tensor refused = x + 1;
    EXPECT_TRUE(absl::IsResourceExhausted(refused.status()));
    EXPECT_TRUE(FailsWith(refused, "Add: out of memory for i64[262144]"));
  }
  TheGpu().SetMemoryLimit(INT64_MAX);
  EXPECT_EQ(TheGpu().memory().live_bytes, before);
  EXPECT_TRUE(absl::IsResourceExhausted(Arange(int64_t{1} << 40).status()));
  EXPECT_TRUE(Holds(Arange(2) + 1, 2, {1, 2}));
}

TEST(CudaContextTest, RoundsProductsToTf32OnlyOnRequest) {
  const Tensor x = Full({64, 64}, 1 + 0x1p-12);
  const auto corner = [&] { return Max(MatMul(x, Eye(64))).Item<double>().value(); };
  EXPECT_EQ(corner(), 1 + 0x1p-12);
  TheGpu().AllowTf32(true);
  // A GPU need not have, or use, tensor cores.
  EXPECT_NEAR(corner(), 1, 0x1p-12);
  TheGpu().AllowTf32(false);
  EXPECT_EQ(corner(), 1 + 0x1p-12);
}

TEST(CudaContextTest, AUsersOpNeedsADecomposition) {
  static constexpr CpuKernel kKernel{[](const CpuKernelCall&) { return absl::OkStatus(); }};
  static constexpr OpDef kOp{.name = "Mine", .shape_rule = SameAsInputShape, .cpu_kernel = &kKernel};
  EXPECT_TRUE(FailsWith(OpCall(kOp, Zeros(2)).Run(), "Mine: the op has no kernel for cuda:0, and no decomposition"));
}

TEST(CudaContextTest, SeveralThreadsShareOneGpu) {
  const Tensor x = F64({1, 2, 3});
  std::vector<Tensor> sums(4, x);
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 4; ++i) {
      threads.emplace_back([&, i] {
        for (int step = 0; step < 100; ++step) sums[i] += Take(x, ToDevice(Indices({i % 3}), x.device()));
      });
    }
  }
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(Matches(sums[i], x + 100 * (i % 3 + 1)));
}

}  // namespace
}  // namespace spool
