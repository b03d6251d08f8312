// What the CUDA back end asks of the runtime, and how it takes the runtime's failures.
#include <spool/backends/cuda/driver.h>
#include <spool/backends/cuda/libraries/nvrtc.h>

#include <cstdlib>
#include <cuda_runtime_api.h>
#include <filesystem>
#include <fstream>
#include <thread>
#include <unistd.h>

#include "bench/models.h"
#include "tests/backends/cuda/on_gpu.h"
#include "tests/emulator/machine.h"

namespace spool {
namespace {

struct EmulatedPolicy {
  Tensor Step(const Tensor& x, const Tensor& y) {
    return adam.Minimize([&] { return CrossEntropy(net(Tanh(x * 2 + 1)), y); });
  }

  Generator rng{0};
  nn::Sequential net = bench::PolicyNet(rng);
  nn::Adam adam{nn::Parameters(net)};
};

class EmulatedBackEndTest : public testing::Test, protected EmulatedPolicy {
 protected:
  void TearDown() override {
    emulator::settings() = {};
    EXPECT_EQ(emulator::TakeViolation(), "");
  }

  template <class F>
  static emulator::Counters Counted(const F& f) {
    emulator::counters() = {.compilations = emulator::counters().compilations};
    const int64_t compilations = emulator::counters().compilations;
    f();
    emulator::Counters counted = emulator::counters();
    counted.compilations -= compilations;
    return counted;
  }

  Tensor inputs = RandomNormal({4, 8}, rng);
  Tensor classes = Arange(4);
};

TEST_F(EmulatedBackEndTest, SaysWhyThereIsNoGpu) {
  emulator::settings().gpus = 0;
  EXPECT_TRUE(FailsWith(EnableCuda().status(), "EnableCuda: there is no NVIDIA GPU"));
  emulator::settings().has_driver = false;
  EXPECT_TRUE(FailsWith(CudaContext::Open().status(), "CudaContext::Open: there is no NVIDIA driver"));
}

TEST_F(EmulatedBackEndTest, TryingAKernelShowsABuildForOtherGpus) {
  EXPECT_TRUE(Succeeds(internal::cuda::TryKernel(1)));
  emulator::settings().has_kernel_images = false;
  EXPECT_TRUE(FailsWith(internal::cuda::TryKernel(0), "no kernel image"));
}

TEST_F(EmulatedBackEndTest, LeavesNoContextOnAGpuThatItDoesNotUse) {
  emulator::settings().gpus = 3;
  EXPECT_TRUE(Succeeds(internal::cuda::TryKernel(2)));
  int current = 0;
  std::jthread([&] {
    emulator::CurrentGpu() = 2;
    EXPECT_TRUE(Holds(Sum(classes), {}, {6}));
    cudaSetDevice(1);
    EXPECT_TRUE(Holds(Sum(classes), {}, {6}));
    cudaGetDevice(&current);
  }).join();
  EXPECT_FALSE(emulator::HasContext(2));
  EXPECT_EQ(current, 1);
}

TEST_F(EmulatedBackEndTest, AFailedDeviceIsNotTakenForAFullOne) {
  TheGpu().ReleaseCachedMemory();
  emulator::Violate("a planted fault");
  const Tensor failed = Arange(1 << 22);
  EXPECT_EQ(emulator::TakeViolation(), "a planted fault");
  EXPECT_TRUE(FailsWith(failed, "cudaMalloc failed: an illegal memory access"));
}

TEST_F(EmulatedBackEndTest, ALargeUploadDoesNotWaitForQueuedWork) {
  const std::vector<float> ones(3 << 20, 1);
  for (int i = 0; i < 2; ++i) ASSERT_TRUE(Holds(Select(Constant<float>(ones), 0, 5), {}, {1}));
  std::vector<emulator::Work> log;
  emulator::settings().log = &log;
  const Tensor queued = Sum(inputs);
  const Tensor uploaded = Constant<float>(ones);
  EXPECT_TRUE(log.empty());
  EXPECT_TRUE(Holds(Select(uploaded, 0, -1), {}, {1}));
  EXPECT_FALSE(log.empty());
}

TEST_F(EmulatedBackEndTest, LibrariesTakeTheirCallsAndKernelsTheOnesThatTheyRefuse) {
  EXPECT_TRUE(Succeeds(TheGpu().library_status(CudaLibrary::kCudnn)));
  const auto calls = [](int64_t size) {
    const Tensor x = Sample({2, size, 8, 8}, 1, -1, 1, DType::kBF16);
    const Tensor a = Sample({40 + size, 40 + size}, 2);
    return List{Conv(x, x), Attention(x, x, x),  Linear(a, a, Select(a, 0, 0)),
                Inverse(a), ArgSort(Flatten(a)), CumSum(Arange(a.size()), 0)};
  };
  EXPECT_EQ(Counted([&] { calls(5); }).library_calls, 6);
  emulator::settings().libraries_refuse = true;
  EXPECT_EQ(
      Counted([&] { EXPECT_TRUE(AgreesWithCpu([&] { return calls(7); }, Rounding(DType::kBF16))); }).library_calls, 0);
}

TEST_F(EmulatedBackEndTest, KernelsComeFromTheDiskUnlessTheirFileIsDamaged) {
  const std::string folder = testing::TempDir() + "/kernels" + std::to_string(getpid());
  const auto compile = [&] {
    const std::string names[] = {"Cached"};
    const std::string source =
        "struct Params { int x; };\nextern \"C\" __global__ void Cached(const Params __grid_constant__ p) {}\n"
        "inline long Traffic(const void*, const Params&) { return 0; }\n";
    return Counted([&] { EXPECT_TRUE(Succeeds(internal::cuda::CompileKernels(0, source, names).status())); })
        .compilations;
  };
  setenv("SPOOL_CUDA_KERNEL_CACHE", folder.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  EXPECT_EQ(compile(), 1);
  EXPECT_EQ(compile(), 0);
  std::fstream(std::filesystem::directory_iterator(folder)->path(), std::ios::in | std::ios::out)
      .seekp(-10, std::ios::end)
      .put('!');
  EXPECT_EQ(compile(), 1);
  EXPECT_EQ(compile(), 0);
  setenv("SPOOL_CUDA_KERNEL_CACHE", "0", 1);  // NOLINT(concurrency-mt-unsafe)
  std::filesystem::remove_all(folder);
}

TEST_F(EmulatedBackEndTest, WarmStepsNeitherWaitNorAllocate) {
  for (int i = 0; i < 2; ++i) ASSERT_TRUE(Step(inputs, classes).ok());
  const emulator::Counters counted = Counted([&] {
    for (int i = 0; i < 5; ++i) Step(inputs, Constant<int64_t>({3, 2, 1, 0}));
  });
  EXPECT_EQ(counted.waits, 0);
  EXPECT_EQ(counted.allocations, 0);
}

TEST_F(EmulatedBackEndTest, AWarmCompiledStepIsOneGraphLaunch) {
  const auto step = Compile([&](const Tensor& x, const Tensor& y) { return Step(x, y); });
  const emulator::Counters warming = Counted([&] {
    for (int i = 0; i < 6; ++i) ASSERT_TRUE(step(inputs, classes).ok());
  });
  EXPECT_LE(warming.compilations, 1);
  EXPECT_EQ(warming.captures, 1);

  const emulator::Counters warm = Counted([&] { step(inputs, classes); });
  EXPECT_EQ(warm.graph_launches, 1);
  EXPECT_EQ(warm.products + warm.waits + warm.allocations + warm.captures, 0);
  // Passing on a fault, and copying the loss out.
  EXPECT_EQ(warm.launches + warm.library_calls, 2);
}

TEST_F(EmulatedBackEndTest, AChainIsOneKernelThatIsCompiledOnceForAllShapes) {
  const auto f = Compile([](const Tensor& x) { return Cosh(Atan(x * x) - x); });
  const auto twice = [&](const Tensor& x) {
    EXPECT_EQ(Counted([&] { f(x); }).compilations, 0);
    return Counted([&] { f(x); });
  };
  const emulator::Counters first = twice(Sample(3));
  EXPECT_EQ(first.compilations, 1);
  EXPECT_EQ(first.launches, 1);
  EXPECT_EQ(twice(Sample({2, 5})).compilations, 0);
}

TEST_F(EmulatedBackEndTest, TransposedAndBatchedViewsGoToCublasAsTheyLie) {
  const Tensor a = Sample({3, 4, 5});
  const Tensor b = Slice(Sample({3, 9, 8}), 2, 2, 6);
  const emulator::Counters counted = Counted([&] { MatMul(Transpose(a), Transpose(b)); });
  EXPECT_EQ(counted.products, 1);
  EXPECT_EQ(counted.launches, 0);
}

TEST_F(EmulatedBackEndTest, Tf32ReachesCublas) {
  TheGpu().AllowTf32(true);
  EXPECT_TRUE(Holds(MatMul(Full({1, 1}, 1 + 0x1p-12), Ones({1, 1})), {1, 1}, {1}));
  TheGpu().AllowTf32(false);
}

TEST_F(EmulatedBackEndTest, EachFailedLaunchOfAStepIsAStatusAndLeavesTheWeights) {
  EmulatedPolicy untroubled;
  ASSERT_TRUE(untroubled.Step(inputs, classes).ok());
  int failing = 0;
  for (;; ++failing) {
    emulator::settings().launches_until_failure = failing;
    const Tensor loss = Step(inputs, classes);
    if (loss.ok()) break;
    EXPECT_TRUE(FailsWith(loss, "cudaLaunchKernel failed: too many resources")) << failing;
  }
  emulator::settings() = {};
  EXPECT_GT(failing, 20);
  EXPECT_TRUE(AllMatch(nn::ParameterValues(net), nn::ParameterValues(untroubled.net)));
}

TEST_F(EmulatedBackEndTest, GivesTheCacheBackBeforeItRunsOutOfMemory) {
  ASSERT_TRUE(Step(inputs, classes).ok());
  TheGpu().ReleaseCachedMemory();
  // cuBLAS has 32 MB of it.
  emulator::settings().memory_bytes = 48 << 20;
  EXPECT_TRUE(Arange(1 << 20).ok());
  EXPECT_TRUE(Arange(3 << 19).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(Arange(1 << 22).status()));
}

TEST_F(EmulatedBackEndTest, EachGpuHasItsOwnStreamAndMemory) {
  const auto f = [](const Tensor& x) { return Sum(MatMul(ToDevice(Square(x), "cuda:1"), ToDevice(x, "cuda:1"))); };
  const Tensor slope = Grad(f)(F64({1, 2}));
  EXPECT_EQ(f(F64({1, 2})).device(), "cuda:1");
  EXPECT_EQ(slope.device(), "cuda:0");
  EXPECT_TRUE(Holds(slope, 2, {3, 12}));
  EXPECT_TRUE(FailsWith(slope + ToDevice(slope, "cuda:1"), "runs on cuda:0, but f64[2] is on cuda:1"));
}

// The failure stays in the GPU's fusion_status, so this has a process of its own.
TEST(EmulatedBackEndDeathTest, WithoutNvrtcChainsRunOpByOp) {
  const auto runs = [] {
    emulator::settings().nvrtc_works = false;
    const auto f = Compile([](const Tensor& x) { return Abs(Floor(x) * x) - x; });
    for (int call = 0; call < 4; ++call) {
      if (!Holds(f(F64({-1.5})), 1, {4.5})) return false;
    }
    return static_cast<bool>(FailsWith(TheGpu().fusion_status(), "NVRTC failed"));
  };
  EXPECT_EXIT(std::_Exit(runs() ? 0 : 1), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace spool
