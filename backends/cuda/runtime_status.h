// Turns what the CUDA runtime returns into a status.
#pragma once

#include <spool/base/message.h>

#include <cuda_runtime_api.h>

// Calls a function of the runtime, and gives a status that names it.
#define SPOOL_CUDA(function, ...) ::spool::internal::cuda::StatusOf(#function, function(__VA_ARGS__))

namespace spool::internal::cuda {

inline absl::Status StatusOf(const char* function, cudaError_t error) {
  if (error == cudaSuccess) return absl::OkStatus();
  // The host program's own CUDA code must not find it there.
  cudaGetLastError();
  return {error == cudaErrorMemoryAllocation ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
          Text(function, " failed: ", cudaGetErrorString(error))};
}

}  // namespace spool::internal::cuda
