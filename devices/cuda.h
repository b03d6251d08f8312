// Makes the GPUs known. Link spool::cuda to use it.
#pragma once

#include <spool/backends/cuda/cuda_context.h>

namespace spool {

// From now on the default context knows "cuda:0", "cuda:1" and so on. Gives the first that runs a kernel, or says why
// there is none:
//
//   const DeviceScope scope(EnableCuda().value_or("cpu"));
absl::StatusOr<Device> EnableCuda();

}  // namespace spool
