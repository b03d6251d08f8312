// Times a remote device against the local one, under mpirun -np 2. docs/distributed.md has the method.
#include <spool/devices/mpi.h>
#include <spool/spool.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <functional>

#include "../models.h"

namespace spool::bench {
namespace {

// The resident memory of the process that runs it, in MB.
absl::Status ResidentKernel(const CpuKernelCall& call) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmRSS:";) continue;
  status >> *call.out<double>(0);
  *call.out<double>(0) /= 1024;
  return absl::OkStatus();
}
constexpr CpuKernel kResidentKernel{.run = ResidentKernel};
constexpr OpDef kResident{.name = "Resident", .shape_rule = SameAsInputShape, .cpu_kernel = &kResidentKernel};

using Work = std::function<Tensor()>;

Work MlpStep(Device device) {
  const DeviceScope there(device);
  Generator rng(0);
  const nn::Sequential net = MlpNet(rng);
  const auto adam = std::make_shared<nn::Adam>(nn::Parameters(net));
  const auto step = Compile(
      [=](const Tensor& x, const Tensor& y) { return adam->Minimize([&] { return CrossEntropy(net(x), y); }); });
  return [=, x = RandomUniform({128, 784}, rng), y = RandomInteger(128, 0, 10, rng)] { return step(x, y); };
}

Work Chain(Device device) {
  return [start = ToDevice(Ones(64), device)] {
    Tensor x = start;
    for (int i = 0; i < 5000; ++i) x = Tanh(x) + start;
    return Sum(x);
  };
}

// In microseconds a call. It reads the last result, or else each one.
double Time(const Work& work, int calls, bool read_each) {
  const auto start = std::chrono::steady_clock::now();
  for (int call = 1; call <= calls; ++call) {
    const Tensor result = work();
    if (read_each || call == calls) result.Item<double>().value();
  }
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / calls;
}

void Compare(const char* name, Work (*make)(Device), Device remote, int calls, bool read_each) {
  const Work here = make(Device::Cpu());
  const Work there = make(remote);
  double local = 1e300;
  double distant = 1e300;
  const int64_t before = TrafficOf(remote).round_trips;
  constexpr int kRounds = 10;
  for (int round = 0; round < kRounds; ++round) {
    local = std::min(local, Time(here, calls, read_each));
    distant = std::min(distant, Time(there, calls, read_each));
  }
  std::printf("%-32s local %8.1f us, remote %8.1f us: %.2fx, %.2f round trips a call\n", name, local, distant,
              distant / local, static_cast<double>(TrafficOf(remote).round_trips - before) / (kRounds * calls));
}

void WatchMemory(Device remote) {
  const Work chain = Chain(remote);
  const Tensor there = ToDevice(Scalar(0.0), remote);
  for (int calls = 1; calls <= 100; ++calls) {
    chain();
    if (calls % 25 != 0 && calls != 10) continue;
    std::printf("after %7d ops the server has %.1f MB\n", calls * 10'000,
                OpCall(kResident, there).Run().Item<double>().value());
  }
}

}  // namespace
}  // namespace spool::bench

int main() {
  namespace bench = spool::bench;
  const spool::Communicator world = spool::ConnectMpi().value();
  if (world.rank() > 0) return ServeDevices(world, {.ops = {&bench::kResident}}).ok() ? 0 : 1;
  const spool::Device remote = ConnectDevices(world).value().at(0);
  bench::Compare("compiled mlp step", bench::MlpStep, remote, 100, false);
  bench::Compare("the same, reading each loss", bench::MlpStep, remote, 100, true);
  bench::Compare("chain of 10,000 small ops", bench::Chain, remote, 1, true);
  bench::WatchMemory(remote);
  return 0;
}
