// Which thread this is, and how threads hand values to each other. NVRTC reads this file too.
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

#ifdef __CUDACC__
SPOOL_DEVICE void* SharedMemory() {
  extern __shared__ double shared[];
  return shared;
}
#endif

template <class T>
SPOOL_DEVICE T Least(T a, T b) {
  return b < a ? b : a;
}

// The value of the thread whose number differs in `bit`. The whole block must call it, with room for a T for each
// thread in shared memory if the two are in different warps.
template <class T>
SPOOL_DEVICE T Exchanged(T x, int bit) {
  if (bit >= kWarp) {
    T* offered = static_cast<T*>(SharedMemory());
    offered[threadIdx.x] = x;
    __syncthreads();
    x = offered[threadIdx.x ^ bit];
    __syncthreads();
    return x;
  }
  unsigned long long words[(sizeof(T) + 7) / 8] = {};
  memcpy(words, &x, sizeof(T));
#pragma unroll
  for (unsigned long long& word : words) word = __shfl_xor_sync(0xFFFFFFFF, word, bit);
  memcpy(&x, words, sizeof(T));
  return x;
}

}  // namespace spool::internal::cuda
