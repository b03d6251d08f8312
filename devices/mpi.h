// Ranks that are processes, on one machine or many. Link spool::mpi to use it.
#pragma once

#include <spool/devices/communicator.h>

#include <absl/status/statusor.h>

#include <mpi.h>

namespace spool {

// All the processes that mpirun or srun has started. A program that was started by itself gets a rank that is alone,
// and does not start MPI. Tasks that srun has started without connecting them get an error.
//
// It starts MPI unless the program has, and then ends it at exit. When the last copy of the communicator goes, or the
// process exits, it tells the other ranks and waits for them to finish too, for as long as they answer.
absl::StatusOr<Communicator> ConnectMpi(const CommunicatorOptions& options = {});

// The ranks of your own `group`. A program that starts MPI itself must ask for MPI_THREAD_MULTIPLE, since Spool calls
// it from threads of its own, and must destroy the communicators before MPI_Finalize.
absl::StatusOr<Communicator> ConnectMpi(MPI_Comm group, const CommunicatorOptions& options = {});

}  // namespace spool
