// Times data-parallel training of the CNN, under mpirun. docs/distributed.md has the method.
#include <spool/devices/mpi.h>
#include <spool/spool.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <thread>

#include "../models.h"

namespace spool::bench {
namespace {

constexpr int64_t kBatchOfARank = 64;

using Work = std::function<absl::Status()>;

Work TrainingStep(const Communicator& ranks) {
  Generator rng(0);
  const nn::Sequential net = CnnNet(rng);
  const auto adam = std::make_shared<nn::Adam>(nn::Parameters(net), nn::AdamOptions{}, nn::StepOptions{.ranks = ranks});
  const auto step = Compile(
      [=](const Tensor& x, const Tensor& y) { return adam->Minimize([&] { return CrossEntropy(net(x), y); }); });
  const Tensor x = RandomUniform({kBatchOfARank, 1, 28, 28}, rng);
  return [=, y = RandomInteger(kBatchOfARank, 0, 10, rng)] { return step(x, y).status(); };
}

struct Measurement {
  Work work;
  bool only_first_rank = false;
  // The least so far, in milliseconds.
  double time = 1e300;
};

absl::Status Measure(Measurement& measurement, const Communicator& world) {
  constexpr int kCalls = 20;
  absl::Status status = world.Barrier();
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < kCalls && (world.rank() == 0 || !measurement.only_first_rank); ++call)
    status.Update(measurement.work());
  // Ranks that idled at a barrier would poll, and take time from the one that works.
  if (world.rank() > 0 && measurement.only_first_rank) std::this_thread::sleep_for(std::chrono::seconds(1));
  if (!measurement.only_first_rank) status.Update(world.Barrier());
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  measurement.time = std::min(measurement.time, time.count() / kCalls);
  return status;
}

absl::Status Run() {
  const absl::StatusOr<Communicator> world = ConnectMpi();
  if (!world.ok()) return world.status();
  Generator rng(0);
  int64_t weights = 0;
  for (const Variable& parameter : nn::Parameters(CnnNet(rng))) weights += parameter.shape().Product();
  const auto summing = [&](int64_t count) {
    return [&, x = RandomUniform(count, rng)] { return AllReduce(x, *world).status(); };
  };

  Measurement alone{TrainingStep({}), true};
  Measurement apart{TrainingStep({})};
  Measurement together{TrainingStep(*world)};
  Measurement large{summing(weights)};
  Measurement small{summing(1)};
  for (int round = 0; round < 8; ++round) {
    for (Measurement* measurement : {&alone, &apart, &together, &large, &small}) {
      if (absl::Status status = Measure(*measurement, *world); !status.ok()) return status;
    }
  }
  if (world->rank() > 0) return absl::OkStatus();
  const auto report = [&](const char* name, int ranks, double time) {
    std::printf("%-28s %7.2f ms a step %7.0f examples/s %5.2fx\n", name, time, 1e3 * kBatchOfARank * ranks / time,
                ranks * alone.time / time);
  };
  report("one rank", 1, alone.time);
  report("all ranks, each on its own", world->size(), apart.time);
  report("all ranks, data-parallel", world->size(), together.time);
  std::printf("AllReduce: %.2f ms for the %.2f MB of gradients, %.3f ms for one number\n", large.time,
              4e-6 * static_cast<double>(weights), small.time);
  return absl::OkStatus();
}

}  // namespace
}  // namespace spool::bench

int main() {
  const absl::Status status = spool::bench::Run();
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
