#include <spool/backends/cuda/adapters/cub.h>

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

namespace spool::internal::cuda {

cudaError_t CubSort(void* workspace, size_t& bytes, const uint64_t* keys, const int64_t* values, uint64_t* sorted_keys,
                    int64_t* sorted_values, int64_t count, int bits, cudaStream_t stream) {
  return cub::DeviceRadixSort::SortPairs(workspace, bytes, keys, sorted_keys, values, sorted_values, count, 0, bits,
                                         stream);
}

cudaError_t CubScan(void* workspace, size_t& bytes, const uint64_t* terms, uint64_t* totals, int64_t count,
                    cudaStream_t stream) {
  return cub::DeviceScan::InclusiveSum(workspace, bytes, terms, totals, count, stream);
}

}  // namespace spool::internal::cuda
