#include <spool/base/message.h>
#include <spool/base/platform/process.h>
#include <spool/devices/ranks/mpi/library.h>
#include <spool/devices/ranks/mpi/watch.h>

#include <absl/strings/numbers.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>

namespace spool::internal::mpi {
namespace {

constinit std::mutex library_mutex;
constinit std::atomic<bool> skips_finalize = false;
constinit bool started_here = false;
constinit int forks_at_start = 0;

bool Ask(int (*question)(int*)) {
  int answer = 0;
  question(&answer);
  return answer != 0;
}

// A communicator is still there if it is static, or if the program has called exit. The other ranks may be waiting for
// this one, and MPI_Finalize would wait for them.
void AtExit() {
  if (ForkCount() != forks_at_start) return;
  Watch::LeaveAll();
  if (started_here && !skips_finalize) SPOOL_MPI(MPI_Finalize, ).IgnoreError();
}

}  // namespace

bool IsWanted() {
  const auto is_set = [](const char* name) { return !EnvironmentVariable(name).empty(); };
  return Ask(MPI_Initialized) ||
         std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"}, is_set);
}

absl::Status CheckMayBeAlone() {
  // A batch script has SLURM_NTASKS too, but is one process. mpirun starts its own daemons through srun.
  const auto number = [](const char* name) {
    int value = 0;
    return absl::SimpleAtoi(EnvironmentVariable(name), &value) ? value : 0;
  };
  if ((number("SLURM_STEP_NUM_TASKS") <= 1 && number("SLURM_PROCID") == 0) || number("OMPI_COMM_WORLD_SIZE") > 0)
    return absl::OkStatus();
  return absl::FailedPreconditionError(
      "srun has started several tasks, but has not connected them, so each would train alone and write the same files; "
      "pass --mpi=pmix to srun, or use mpirun");
}

bool HasEnded() { return Ask(MPI_Finalized); }

absl::Status Start() {
  static const absl::Status started = [] {
    const bool ours = !Ask(MPI_Initialized);
    int level = MPI_THREAD_SINGLE;
    SPOOL_RETURN_IF_ERROR(ours ? SPOOL_MPI(MPI_Init_thread, nullptr, nullptr, MPI_THREAD_MULTIPLE, &level)
                               : SPOOL_MPI(MPI_Query_thread, &level));
    started_here = ours;
    forks_at_start = ForkCount();
    std::atexit(AtExit);
    if (level == MPI_THREAD_MULTIPLE) return absl::OkStatus();
    return absl::FailedPreconditionError("MPI must be started with MPI_THREAD_MULTIPLE");
  }();
  return started;
}

void SkipFinalize() { skips_finalize = true; }

absl::Status Call(const char* name, absl::FunctionRef<int()> call) {
  const std::lock_guard lock(library_mutex);
  if (Ask(MPI_Finalized)) return absl::FailedPreconditionError("MPI has been finalized");
  const int error = call();
  if (error == MPI_SUCCESS) return absl::OkStatus();
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  MPI_Error_string(error, text, &length);
  return absl::UnavailableError(internal::Text(name, " failed: ", std::string_view(text, length)));
}

}  // namespace spool::internal::mpi
