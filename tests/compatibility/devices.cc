#include <spool/devices/eigen.h>

#include "tests/compatibility/check.h"

using namespace spool;  // NOLINT(google-build-using-namespace)

namespace compatibility {
namespace {

struct SerialPool final : ThreadPool {
  int size() const override { return 2; }
  void Run(int count, absl::FunctionRef<void(int)> task) override {
    while (count > 0) task(--count);
  }
};

void UseOneDevice(const Tensor& x) {
  SerialPool pool;
  static CpuContext& cpu =
      *new CpuContext(CpuOptions{.threads = 1, .pool = nullptr, .widest = InstructionSet::kAvx2, .ordinal = 9});
  DeviceContext& device = cpu;
  Check(AddDevice(device));
  device.SetMemoryLimit(1 << 20);
  device.ReleaseCachedMemory();
  device.ResetPeakMemory();
  const MemoryStats stats = device.memory();
  Check(stats.live_bytes + stats.peak_bytes + stats.cached_bytes == 0 && device.Wait().ok() &&
        ListDevices().size() > 1 && CpuContext({.pool = &pool}).threads() == 2 &&
        !DefaultCpu().instruction_set().empty());

  PlacementContext::Default().SetPlacementPolicy(PlacementPolicy::kRefuse);
  const PlacementPolicyScope copying(PlacementPolicy::kCopy);
  const DeviceScope there("cpu:9");
  AsyncContext async(AsyncOptions{.max_in_flight = 4});
  const ContextScope scope(async);
  const CancellationToken token;
  const CancellationScope cancellable(token);
  Check((x + Ones(4)).ok() && async.Wait().ok() && async.in_flight() == 0);
  async.ClearError();
  token.Cancel();
  Check(token.cancelled());
}

void UseSeveral(const Tensor& x) {
  const CommunicatorOptions patient = {.timeout = std::chrono::minutes(1)};
  const auto both =
      ParallelDevice::Create("parallel:0", EnableCpus(2, 1).value(),
                             ParallelOptions{.async = true, .max_in_flight = 4, .collectives = patient, .connect = {}})
          .value();
  const CustomDevice& custom = *both;
  const Communicator& ranks = both->communicator();
  const Tensor packed = Pack({x, x}, custom.device());
  for (const Tensor& twice :
       {AllReduce(packed, ranks, ReduceOp::kSum), 2 * Broadcast(packed, ranks, 1),
        AllGather(ReduceScatter(packed, ranks, 0), ranks, 0), 2 * AllGather(Shard(packed, ranks), ranks)}) {
    Check(Close(Unpack(twice)[0], 2 * x));
  }
  both->Wait();
  const Communicator alone = ConnectThreads(1, patient).at(0);
  Check(alone.rank() == 0 && alone.size() == 1 && alone.Barrier().ok() && alone.CheckHealth().ok() &&
        alone.status().ok());
  alone.Abort("done");
}

}  // namespace

void UseDevices() {
  std::vector<float> values = {1, 2, 3, 4};
  const Tensor x = CopyOf(values);
  UseOneDevice(x);
  UseSeveral(x);
  const ElementView<float> view =
      ViewOf<float>(Borrow(values, 2, BorrowOptions{.strides = Dims(2), .owner = {}})).value();
  const TensorMatrix<float> matrix = AsEigen<float>(x).value();
  Check(view.data == values.data() && view.shape == Shape(2) && view.strides == Dims(2));
  Check({CopyOfEigen(2 * matrix), BorrowEigen(matrix), FromDLPack(static_cast<DLManagedTensor*>(ToDLPack(x).value()))});
}

}  // namespace compatibility
