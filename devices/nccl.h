// Collectives that go from GPU to GPU. Link spool::cuda to use it.
#pragma once

#include <spool/abstract/device.h>
#include <spool/devices/communicator.h>

#include <absl/status/status.h>

namespace spool {

// From now on, the collectives of `ranks` on tensors on `gpu` go through NCCL, and not through host memory. Every rank
// must call it, each with a GPU of its own. The ranks' first link stays in use: to agree on each collective, to find a
// rank that does not answer, and for tensors elsewhere. It loads libnccl, and a failure breaks the communicator.
absl::Status EnableNccl(const Communicator& ranks, Device gpu);

}  // namespace spool
