// The emulator catches planted faults, and passes the same code without them.
#include "tests/emulator/emulator.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cublas_v2.h>

#include "tests/emulator/device.h"

namespace spool::emulator {
namespace {

constexpr unsigned kCount = 64;

struct Params {
  float* data;
  bool faulty;
};

int64_t Traffic(const void*, const Params&) { return 0; }

// Each thread takes the number of one in the other warp.
__global__ void Mirror(const Params __grid_constant__ p) {
  auto* shared = static_cast<float*>(SharedMemory());
  shared[threadIdx.x] = static_cast<float>(threadIdx.x);
  if (!p.faulty) __syncthreads();
  p.data[threadIdx.x] = shared[kCount - 1 - threadIdx.x];
}

__global__ void Number(const Params __grid_constant__ p) {
  p.data[threadIdx.x + (p.faulty ? 1 : 0)] = static_cast<float>(threadIdx.x);
}

__global__ void Swap(const Params __grid_constant__ p) {
  if (p.faulty && threadIdx.x == 5) return;
  p.data[threadIdx.x] = __shfl_xor_sync(0xFFFFFFFF, static_cast<float>(threadIdx.x), 3);
}

__global__ void Diverge(const Params __grid_constant__ p) {
  if (!p.faulty || threadIdx.x < 32) __syncthreads();
}

class EmulatorTest : public testing::Test {
 protected:
  EmulatorTest() {
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaMalloc(reinterpret_cast<void**>(&on_device), kCount * sizeof(float));
    cudaHostAlloc(reinterpret_cast<void**>(&on_host), kCount * sizeof(float), cudaHostAllocDefault);
    std::fill_n(on_host, kCount, -1);
  }
  ~EmulatorTest() override { EXPECT_EQ(TakeViolation(), ""); }

  cudaError_t Launch(void (*kernel)(const Params&), bool faulty, dim3 blocks = 1, dim3 threads = kCount,
                     size_t shared_bytes = kCount * sizeof(float)) {
    Params params{on_device, faulty};
    void* arguments[] = {&params};
    return cudaLaunchKernel(Register(kernel), blocks, threads, arguments, shared_bytes, stream);
  }

  void QueueCopy() { cudaMemcpyAsync(on_host, on_device, kCount * sizeof(float), cudaMemcpyDeviceToHost, stream); }

  cudaError_t Run(void (*kernel)(const Params&), bool faulty) {
    Launch(kernel, faulty);
    QueueCopy();
    return cudaStreamSynchronize(stream);
  }

  cudaStream_t stream = nullptr;
  float* on_device = nullptr;
  float* on_host = nullptr;
};
using EmulatorDeathTest = EmulatorTest;

TEST_F(EmulatorTest, AMissingBarrierGivesNanToEachWarpInTurn) {
  ASSERT_EQ(Run(Mirror, false), cudaSuccess);
  for (unsigned i = 0; i < kCount; ++i) EXPECT_EQ(on_host[i], kCount - 1 - i);
  Run(Mirror, true);
  const bool first_warp_ran_ahead = std::isnan(on_host[0]);
  EXPECT_NE(std::isnan(on_host[kCount - 1]), first_warp_ran_ahead);
  Run(Mirror, true);
  EXPECT_NE(std::isnan(on_host[0]), first_warp_ran_ahead);
}

TEST_F(EmulatorTest, CatchesABarrierOrAShuffleThatSomeThreadsMiss) {
  EXPECT_EQ(Run(Diverge, true), cudaErrorIllegalAddress);
  EXPECT_EQ(TakeViolation(), "only some threads of a block reach a barrier");
  EXPECT_EQ(Run(Swap, true), cudaErrorIllegalAddress);
  EXPECT_EQ(TakeViolation(), "a shuffle names threads that do not reach it");
  EXPECT_EQ(Run(Diverge, false), cudaSuccess);
  ASSERT_EQ(Run(Swap, false), cudaSuccess);
  for (unsigned i = 0; i < kCount; ++i) EXPECT_EQ(on_host[i], i ^ 3);
}

TEST_F(EmulatorTest, CatchesAWriteOutOfBounds) {
  EXPECT_EQ(Run(Number, false), cudaSuccess);
  EXPECT_EQ(Run(Number, true), cudaErrorIllegalAddress);
  EXPECT_EQ(TakeViolation(), "a write out of the bounds of a block of 256 bytes");
  Launch(Mirror, false, 1, kCount, /*shared_bytes=*/kCount);
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaErrorIllegalAddress);
  EXPECT_EQ(TakeViolation(), "a write past the end of shared memory");
}

TEST_F(EmulatorDeathTest, CatchesAHostReadOfDeviceMemory) {
  ASSERT_EQ(Run(Number, false), cudaSuccess);
  EXPECT_EXIT(on_host[0] = *static_cast<volatile float*>(on_device), testing::KilledBySignal(SIGSEGV), "");
}

TEST_F(EmulatorTest, NothingRunsUntilTheStreamIsSynchronised) {
  Launch(Number, false);
  QueueCopy();
  EXPECT_EQ(on_host[7], -1);
  cudaStreamSynchronize(stream);
  EXPECT_EQ(on_host[7], 7);

  Launch(Number, false);
  cudaFree(on_device);
  cudaStreamSynchronize(stream);
  EXPECT_EQ(TakeViolation(), "cudaFree of a block that queued work may use");
}

TEST_F(EmulatorTest, RefusesLaunchesPastTheLimits) {
  EXPECT_EQ(Launch(Diverge, false, 0), cudaErrorInvalidConfiguration);
  EXPECT_EQ(Launch(Diverge, false, {1, 65'536}), cudaErrorInvalidConfiguration);
  EXPECT_EQ(Launch(Diverge, false, 1, 1025), cudaErrorInvalidConfiguration);
  EXPECT_EQ(Launch(Diverge, false, 1, 32, (48 << 10) + 1), cudaErrorInvalidValue);
}

TEST_F(EmulatorTest, CatchesAWrongLeadingDimension) {
  cublasHandle_t handle = nullptr;
  cublasCreate(&handle);
  cublasSetStream(handle, stream);
  // [3, 2] by [2, 1], by columns.
  const auto multiply = [&](int64_t lda) {
    const float one = 1;
    const float zero = 0;
    return cublasGemmStridedBatchedEx_64(handle, CUBLAS_OP_N, CUBLAS_OP_N, 3, 1, 2, &one, on_device, CUDA_R_32F, lda, 0,
                                         on_device + 6, CUDA_R_32F, 2, 0, &zero, on_device + 8, CUDA_R_32F, 3, 0, 1,
                                         CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  };
  Launch(Number, false);
  EXPECT_EQ(multiply(2), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(multiply(3), CUBLAS_STATUS_SUCCESS);
  QueueCopy();
  ASSERT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  EXPECT_EQ(on_host[10], 2 * 6 + 5 * 7);
  multiply(kCount);
  cudaStreamSynchronize(stream);
  EXPECT_EQ(TakeViolation(), "a matrix that does not lie within one block");
}

}  // namespace
}  // namespace spool::emulator
