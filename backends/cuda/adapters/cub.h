// CUB's algorithms, which only nvcc can compile. With no workspace, each sets `bytes` to what it needs.
#pragma once

#include <cstdint>
#include <cuda_runtime_api.h>

namespace spool::internal::cuda {

cudaError_t CubSort(void* workspace, size_t& bytes, const uint64_t* keys, const int64_t* values, uint64_t* sorted_keys,
                    int64_t* sorted_values, int64_t count, int bits, cudaStream_t stream);
// It wraps around.
cudaError_t CubScan(void* workspace, size_t& bytes, const uint64_t* terms, uint64_t* totals, int64_t count,
                    cudaStream_t stream);

}  // namespace spool::internal::cuda
