// Two ranks with an emulated GPU each. devices/ranks_test.cc runs on them too.
#include <spool/backends/cuda/gpu.h>
#include <spool/devices/cuda.h>
#include <spool/devices/nccl.h>

#include <atomic>
#include <latch>
#include <thread>

#include "tests/devices/ranks.h"
#include "tests/emulator/emulator.h"

namespace spool {
namespace {

Device GpuOf(const Communicator& ranks) { return "cuda:" + std::to_string(ranks.rank()); }

}  // namespace

void OnEachRank(const RankBody& body, const CommunicatorOptions& options) {
  std::latch joined(2);
  OnThreads(ConnectThreads(2, options), [&](const Communicator& ranks) {
    const DeviceScope scope(GpuOf(ranks));
    const absl::Status enabled = EnableNccl(ranks, GpuOf(ranks));
    // A body that aborts must not do so while the other rank is still joining.
    joined.arrive_and_wait();
    ASSERT_TRUE(Succeeds(enabled));
    body(ranks);
  });
  EXPECT_EQ(emulator::TakeViolation(), "");
}

namespace {

void SumOnGpus(const Communicator& ranks) {
  const Tensor sum = AllReduce(ToDevice(F64({1.0 + ranks.rank()}), GpuOf(ranks)) * 2, ranks);
  EXPECT_EQ(sum.device(), GpuOf(ranks));
  EXPECT_TRUE(Holds(sum, {1}, {6}));
}

TEST(NcclTest, CarriesTheTensorsOfItsGpuAndIsNotNeededForThem) {
  const int64_t before = emulator::counters().collectives;
  OnThreads(ConnectThreads(2), SumOnGpus);
  EXPECT_EQ(emulator::counters().collectives, before);
  OnEachRank(SumOnGpus);
  EXPECT_EQ(emulator::counters().collectives, before + 1);
}

TEST(NcclTest, AbortsACollectiveWhoseDataNeverArrives) {
  const int64_t before = emulator::counters().aborts;
  emulator::settings().nccl_delivers = false;
  OnEachRank(
      [](const Communicator& ranks) { EXPECT_TRUE(FailsWith(AllReduce(Zeros(2), ranks), "its data has not arrived")); },
      {.timeout = std::chrono::seconds(2)});
  emulator::settings().nccl_delivers = true;
  EXPECT_EQ(emulator::counters().aborts, before + 2);
}

TEST(NcclTest, FinalisesAfterACleanRun) {
  const int64_t before = emulator::counters().finalisations;
  OnEachRank(SumOnGpus);
  EXPECT_EQ(emulator::counters().finalisations, before + 2);
}

TEST(NcclTest, GivesUpWhileAnotherThreadHasTheGpu) {
  emulator::settings().nccl_delivers = false;
  OnEachRank(
      [](const Communicator& ranks) {
        const Tensor zeros = Zeros(2);
        std::atomic<bool> failed = false;
        // As a cudaFree would, from when the collective has started until it is aborted.
        const std::jthread holder([&] {
          std::this_thread::sleep_for(std::chrono::seconds(1));
          const int64_t aborts = emulator::counters().aborts;
          const internal::cuda::Gpu::Lock lock((*CudaContext::Open(ranks.rank()))->gpu());
          while (!failed && emulator::counters().aborts < aborts + 2)
            std::this_thread::sleep_for(std::chrono::milliseconds(5));
        });
        EXPECT_TRUE(FailsWith(AllReduce(zeros, ranks), "its data has not arrived"));
        failed = true;
      },
      {.timeout = std::chrono::seconds(3)});
  emulator::settings().nccl_delivers = true;
}

TEST(NcclTest, FailsOnEveryRankIfOneCannotJoin) {
  OnThreads(ConnectThreads(2), [](const Communicator& ranks) {
    EXPECT_TRUE(FailsWith(EnableNccl(ranks, "cuda:0"), "ncclCommInitRankConfig failed: invalid usage"));
  });
  OnThreads(ConnectThreads(2), [](const Communicator& ranks) {
    EXPECT_TRUE(FailsWith(EnableNccl(ranks, ranks.rank() == 0 ? "cuda:0" : "cpu"), "\"cpu:0\" is no GPU"));
  });
}

TEST(NcclTest, JoinsTheComponentsOfAParallelDevice) {
  const Tensor want = WeightsOfOneRank(2);
  const int64_t before = emulator::counters().collectives;
  const auto gpus = *ParallelDevice::Create("gpus", {"cuda:0", "cuda:1"}, {.async = true, .connect = EnableNccl});
  const DeviceScope scope("gpus");
  Lesson lesson(0, gpus->communicator());
  EXPECT_TRUE(Succeeds(lesson.Train(2)));
  EXPECT_TRUE(Matches(lesson.Weights(), want, 1e-5));
  EXPECT_GT(emulator::counters().collectives, before);
}

}  // namespace
}  // namespace spool
