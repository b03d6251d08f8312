// The state of the MPI library itself, and the lock under which Spool calls it.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include <mpi.h>

// Calls a function of MPI, and gives a status that names it.
#define SPOOL_MPI(function, ...) ::spool::internal::mpi::Call(#function, [&] { return function(__VA_ARGS__); })

namespace spool::internal::mpi {

// Whether MPI runs, or the environment shows that a launcher started this process.
bool IsWanted();

// Refuses a world of one in a process that srun has started as one of several.
absl::Status CheckMayBeAlone();

// Starts MPI, unless it runs.
absl::Status Start();

bool HasEnded();

// MPI_Finalize waits for every rank, so it is left out at exit once one may be lost.
void SkipFinalize();

// Makes one call at a time, and none once MPI has ended.
absl::Status Call(const char* name, absl::FunctionRef<int()> call);

}  // namespace spool::internal::mpi
