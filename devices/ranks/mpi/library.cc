#include <spool/base/message.h>
#include <spool/base/platform/process.h>
#include <spool/devices/ranks/mpi/library.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>

namespace spool::internal::mpi {
namespace {

constinit std::mutex library_mutex;
constinit std::atomic<bool> skips_finalize = false;

bool Ask(int (*question)(int*)) {
  int answer = 0;
  question(&answer);
  return answer != 0;
}

void Finalize() {
  if (!skips_finalize) SPOOL_MPI(MPI_Finalize, ).IgnoreError();
}

}  // namespace

bool IsWanted() {
  const auto is_set = [](const char* name) { return !EnvironmentVariable(name).empty(); };
  return Ask(MPI_Initialized) ||
         std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"}, is_set);
}

absl::Status Start() {
  static const absl::Status started = [] {
    const bool ours = !Ask(MPI_Initialized);
    int level = MPI_THREAD_SINGLE;
    SPOOL_RETURN_IF_ERROR(ours ? SPOOL_MPI(MPI_Init_thread, nullptr, nullptr, MPI_THREAD_MULTIPLE, &level)
                               : SPOOL_MPI(MPI_Query_thread, &level));
    if (ours) std::atexit(Finalize);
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
