// Which thread this is, and where an element of a view lies. NVRTC reads this file too.
#pragma once

#include <spool/backends/cuda/kernels/view.h>

#define SPOOL_DEVICE __device__ __forceinline__

// Goes through 0 to `count`, sharing the numbers among all the threads of the grid.
#define SPOOL_FOR_EACH_THREAD(i, count) \
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < (count); i += int64_t{gridDim.x} * blockDim.x)

// The same among its blocks.
#define SPOOL_FOR_EACH_BLOCK(i, count) for (int64_t i = blockIdx.x; i < (count); i += gridDim.x)

// The same among the threads of one block.
#define SPOOL_FOR_EACH_IN_BLOCK(i, count) for (int64_t i = threadIdx.x; i < (count); i += blockDim.x)

namespace spool::internal::cuda {

// In elements from view.data.
SPOOL_DEVICE int64_t Offset(const View& view, int64_t position) {
  int64_t offset = 0;
#pragma unroll 1
  for (int axis = 0; axis + 1 < view.axes; ++axis) {
    const int64_t rest = position / view.sizes[axis];
    offset += (position - rest * view.sizes[axis]) * view.strides[axis];
    position = rest;
  }
  return offset + position * view.strides[view.axes - 1];
}

}  // namespace spool::internal::cuda
