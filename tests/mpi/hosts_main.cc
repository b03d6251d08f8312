// What hosts_test.sh runs on each of its hosts. Every line of the output starts with the rank.
#include <spool/base/message.h>
#include <spool/devices/mpi.h>

#include <fstream>
#include <iostream>

#include "tests/devices/ranks.h"
#include "tests/reference/cases.h"

namespace spool {
namespace {

constexpr int64_t kSteps = 60;

void Say(const Communicator& world, const std::string& text) {
  std::cout << "rank " + std::to_string(world.rank()) + ": " + text + "\n" << std::flush;
}

// Trains with sharded state, from the checkpoint if there is one. With `stall`, it saves nothing after step 30, and
// goes on until a fault ends it.
absl::Status Train(const Communicator& world, const std::string& path, bool stall) {
  Lesson lesson(0, world, 24, /*shard_state=*/true);
  if (const absl::Status loaded = nn::LoadCheckpoint(lesson.State(), path, world); !absl::IsNotFound(loaded))
    SPOOL_RETURN_IF_ERROR(loaded);
  int64_t step = lesson.adam.steps().Read().Item<int64_t>().value();
  Say(world, "starts at step " + std::to_string(step));
  for (; step < kSteps; step += 10) {
    SPOOL_RETURN_IF_ERROR(lesson.Train(10, /*compiled=*/true));
    if (stall && step == 30) Say(world, "ready");
    while (stall && step == 30) SPOOL_RETURN_IF_ERROR(lesson.Train(1));
    SPOOL_RETURN_IF_ERROR(nn::SaveCheckpoint(lesson.State(), path, world));
  }
  const testing::AssertionResult same = Matches(lesson.Weights(), WeightsOfOneRank(kSteps), 1e-4);
  return same ? absl::OkStatus() : absl::InternalError(same.message());
}

// Passes a tensor round the servers until one is lost, and then round the others.
absl::Status UseDevices(const Communicator& world) {
  if (world.rank() > 0) return ServeDevices(world);
  std::vector<Device> remote = ConnectDevices(world).value();
  const auto round = [&] {
    Tensor x = Ones(100'000);
    for (const Device device : remote) x = ToDevice(x, device) + 1;
    return Min(x).Item<double>();
  };
  absl::StatusOr<double> least = round();
  if (least.value_or(0) == world.size()) Say(world, "ready");
  while (least.ok()) least = round();
  Say(world, std::string(least.status().message()));
  std::erase_if(remote, [](Device device) { return !ToDevice(Ones(1), device).ok(); });
  Say(world, "goes on with " + std::to_string(remote.size()));
  return round().value_or(0) == world.size() - 1 ? absl::OkStatus() : absl::InternalError("the others are wrong");
}

absl::Status RunCasesRemotely(const Communicator& world, const std::vector<std::string>& paths) {
  if (world.rank() > 0) return ServeDevices(world);
  return RunCases(paths, ConnectDevices(world).value().back()) == 0 ? absl::OkStatus()
                                                                    : absl::InternalError("a case fails");
}

}  // namespace
}  // namespace spool

// Usage: spool_tests_hosts FOLDER train | stall | devices | cases FILE...
int main(int argc, char** argv) {
  const std::string folder = argv[1];
  const std::string job = argv[2];
  const spool::Communicator world = spool::ConnectMpi({.timeout = std::chrono::seconds(5)}).value();
  std::ofstream(folder + "/pid" + std::to_string(world.rank())) << getpid();
  const absl::Status status = job == "cases"     ? spool::RunCasesRemotely(world, {argv + 3, argv + argc})
                              : job == "devices" ? spool::UseDevices(world)
                                                 : spool::Train(world, folder + "/checkpoint", job == "stall");
  spool::Say(world, status.ok() ? "done" : "failed: " + std::string(status.message()));
  return status.ok() ? 0 : 1;
}
