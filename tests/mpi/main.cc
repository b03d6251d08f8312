// Runs under mpirun: the tests of devices/every_transport/, and those that need real processes.
#include <spool/devices/mpi.h>

#include <csignal>

#include "tests/devices/ranks.h"

namespace spool {

void OnEachRank(const RankBody& body, const CommunicatorOptions& options) {
  const absl::StatusOr<Communicator> world = ConnectMpi(options);
  ASSERT_TRUE(Succeeds(world.status()));
  ASSERT_GT(world->size(), 1);
  body(*world);
  // After a failure the ranks do not wait for each other, and a test may have a short deadline to connect in.
  if (!world->status().ok()) std::this_thread::sleep_for(std::chrono::milliseconds(100));
}

namespace {

TEST(MpiTest, ConnectsTheRanksOfAGroupOfTheProgramsOwn) {
  OnEachRank([](const Communicator& world) {
    MPI_Comm same_parity = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, world.rank() % 2, 0, &same_parity);
    const absl::StatusOr<Communicator> half = ConnectMpi(same_parity);
    ASSERT_TRUE(Succeeds(half.status()));
    EXPECT_TRUE(
        Matches(AllGather(Constant<int64_t>({world.rank()}), *half), Arange(world.rank() % 2, world.size(), 2)));
    MPI_Comm_free(&same_parity);
    EXPECT_TRUE(FailsWith(ConnectMpi(MPI_COMM_NULL).status(), "ConnectMpi: the group is MPI_COMM_NULL"));
  });
}

TEST(MpiTest, WaitsPastTheDeadlineForARankThatStillWorksAtTheEnd) {
  OnEachRank(
      [](const Communicator& world) {
        if (world.rank() == 0) std::this_thread::sleep_for(std::chrono::seconds(4));
        EXPECT_TRUE(Succeeds(world.status()));
      },
      {.timeout = std::chrono::seconds(2)});
}

// These two end their processes, and so run alone. With the default timeout, a rank that stalled would fail the script.
TEST(MpiExitTest, TellsTheOthersOfARankThatCallsExit) {
  const Communicator world = ConnectMpi().value();
  if (world.rank() == 1) std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  EXPECT_TRUE(FailsWith(world.Barrier(), "rank 1 has left"));
}

Communicator global_world;

TEST(MpiExitTest, EndsWithAGlobalCommunicator) {
  global_world = ConnectMpi().value();
  EXPECT_TRUE(Succeeds(global_world.Barrier()));
}

TEST(SrunTest, RefusesTasksThatAreNotConnected) {
  EXPECT_TRUE(FailsWith(ConnectMpi().status(), "pass --mpi=pmix to srun"));
}

TEST(SrunTest, AcceptsABatchScript) { EXPECT_EQ(ConnectMpi().value().size(), 1); }

TEST(MpiTest, FailsTheTensorsOfAStoppedServerAndGoesOn) {
  const auto body = [](const Communicator& world) {
    const int stopped = Broadcast(Constant<int32_t>({getpid()}), world, 1).Item<int32_t>().value();
    if (world.rank() > 0) {
      EXPECT_TRUE(Succeeds(ServeDevices(world)));
      return;
    }
    const std::vector<Device> remote = ConnectDevices(world).value();
    const Tensor lost = ToDevice(F64({1}), remote[0]);
    ASSERT_TRUE(lost.ok());
    kill(stopped, SIGSTOP);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    EXPECT_TRUE(FailsWith(ToDevice(lost + 1, remote[1]), "rank 1 does not answer"));
    EXPECT_TRUE(FailsWith(lost + 1, "rank1/cpu:0: rank 1 does not answer"));
    EXPECT_TRUE(Holds(ToDevice(F64({2}), remote[1]) + 1, {1}, {3}));
    kill(stopped, SIGKILL);
  };
  OnEachRank(body, {.timeout = std::chrono::seconds(3)});
}

TEST(MpiTest, NamesAStoppedRank) {
  OnEachRank([](const Communicator& world) {
    const int stopped = Broadcast(Constant<int32_t>({getpid()}), world, 1).Item<int32_t>().value();
    if (world.rank() == 1) std::raise(SIGSTOP);
    if (world.rank() == 0) {
      absl::Status health;
      while (health.ok()) health = world.CheckHealth(std::chrono::seconds(2));
      EXPECT_EQ(health, absl::UnavailableError("CheckHealth: rank 1 does not answer"));
      kill(stopped, SIGCONT);
    }
    EXPECT_TRUE(Succeeds(world.Barrier()));
  });
}

}  // namespace
}  // namespace spool

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
