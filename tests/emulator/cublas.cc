// The functions of cuBLAS that Spool calls. They refuse what its documentation says that it refuses.
#include <algorithm>
#include <bit>
#include <cublas_v2.h>
#include <vector>

#include "tests/emulator/machine.h"

// NOLINTBEGIN(readability-identifier-naming)
struct cublasContext {
  int gpu;
  cudaStream_t stream = nullptr;
  bool has_workspace = false;
};

namespace {

namespace emulator = spool::emulator;

// A batch of matrices that are stored by columns.
struct Stored {
  int64_t ElementBytes() const { return type == CUDA_R_64F ? 8 : (type == CUDA_R_32F ? 4 : 2); }
  int64_t Extent() const { return (columns - 1) * leading + rows; }

  bool Fits(int64_t batch, int gpu) const {
    const int64_t elements = (batch - 1) * stride + Extent();
    return stride >= 0 && reinterpret_cast<uintptr_t>(data) % ElementBytes() == 0 &&
           emulator::TheMachine().memory.Holds(data, elements * ElementBytes(), gpu);
  }

  double Get(int64_t matrix, int64_t row, int64_t column) const {
    const int64_t at = matrix * stride + column * leading + row;
    if (type == CUDA_R_16F) return __half2float(static_cast<const __half*>(data)[at]);
    if (type == CUDA_R_16BF) return __bfloat162float(static_cast<const __nv_bfloat16*>(data)[at]);
    return type == CUDA_R_32F ? static_cast<const float*>(data)[at] : static_cast<const double*>(data)[at];
  }

  void Set(int64_t matrix, int64_t row, int64_t column, double x) const {
    void* at =
        static_cast<char*>(const_cast<void*>(data)) + (matrix * stride + column * leading + row) * ElementBytes();
    if (type == CUDA_R_16F) *static_cast<__half*>(at) = __float2half_rn(static_cast<float>(x));
    if (type == CUDA_R_16BF) *static_cast<__nv_bfloat16*>(at) = __float2bfloat16_rn(static_cast<float>(x));
    if (type == CUDA_R_32F) *static_cast<float*>(at) = static_cast<float>(x);
    if (type == CUDA_R_64F) *static_cast<double*>(at) = x;
  }

  // By columns, with no gaps.
  template <class T>
  std::vector<T> Operand(int64_t matrix, bool transposed, bool tf32) const {
    std::vector<T> dense(rows * columns);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < rows; ++row) {
        auto x = static_cast<T>(Get(matrix, row, column));
        if (tf32 && x == x)
          x = std::bit_cast<float>((std::bit_cast<uint32_t>(static_cast<float>(x)) + 0x1000) & ~0x1FFFU);
        dense[transposed ? row * columns + column : column * rows + row] = x;
      }
    }
    return dense;
  }

  const void* data;
  cudaDataType type;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t stride;
};

struct Product {
  // It sums in T, as the compute type says.
  template <class T>
  void Run(T alpha, T beta) const {
    for (int64_t matrix = 0; matrix < batch; ++matrix) {
      const std::vector<T> left = a.Operand<T>(matrix, a_transposed, tf32);
      const std::vector<T> right = b.Operand<T>(matrix, b_transposed, tf32);
      for (int64_t column = 0; column < c.columns; ++column) {
        std::vector<T> sums(c.rows);
        for (int64_t i = 0; i < k; ++i) {
          const T factor = right[column * k + i];
          for (int64_t row = 0; row < c.rows; ++row) sums[row] += left[i * c.rows + row] * factor;
        }
        for (int64_t row = 0; row < c.rows; ++row) {
          c.Set(matrix, row, column,
                alpha * sums[row] + (beta != 0 ? beta * static_cast<T>(c.Get(matrix, row, column)) : 0));
        }
      }
    }
  }

  Stored a, b, c;
  bool a_transposed;
  bool b_transposed;
  bool tf32;
  int64_t k;
  int64_t batch;
};

bool IsSupported(cublasComputeType_t compute, cudaDataType a, cudaDataType b, cudaDataType c) {
  if (a != b) return false;
  if (compute == CUBLAS_COMPUTE_64F) return a == CUDA_R_64F && c == a;
  if (compute == CUBLAS_COMPUTE_32F_FAST_TF32) return a == CUDA_R_32F && c == a;
  return compute == CUBLAS_COMPUTE_32F && (a == CUDA_R_16F || a == CUDA_R_16BF || a == CUDA_R_32F) &&
         (c == a || c == CUDA_R_32F);
}

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext{emulator::CurrentGpu()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {handle->gpu, stream};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  const std::lock_guard lock(emulator::TheMachine().mutex);
  handle->has_workspace = reinterpret_cast<uintptr_t>(workspace) % 256 == 0 &&
                          emulator::TheMachine().memory.Holds(workspace, bytes, handle->gpu);
  return handle->has_workspace ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t) { return CUBLAS_STATUS_SUCCESS; }

const char* cublasGetStatusName(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_INVALID_VALUE) return "CUBLAS_STATUS_INVALID_VALUE";
  return status == CUBLAS_STATUS_NOT_SUPPORTED ? "CUBLAS_STATUS_NOT_SUPPORTED" : "CUBLAS_STATUS_EXECUTION_FAILED";
}

cublasStatus_t cublasGemmStridedBatchedEx_64(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op,
                                             int64_t m, int64_t n, int64_t k, const void* alpha, const void* a,
                                             cudaDataType a_type, int64_t lda, long long a_stride, const void* b,
                                             cudaDataType b_type, int64_t ldb, long long b_stride, const void* beta,
                                             void* c, cudaDataType c_type, int64_t ldc, long long c_stride,
                                             int64_t batch, cublasComputeType_t compute, cublasGemmAlgo_t) {
  const std::lock_guard lock(emulator::TheMachine().mutex);
  const bool a_turned = a_op != CUBLAS_OP_N;
  const bool b_turned = b_op != CUBLAS_OP_N;
  Product p{.a = {a, a_type, a_turned ? k : m, a_turned ? m : k, lda, a_stride},
            .b = {b, b_type, b_turned ? n : k, b_turned ? k : n, ldb, b_stride},
            .c = {c, c_type, m, n, ldc, c_stride},
            .a_transposed = a_turned,
            .b_transposed = b_turned,
            .tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32,
            .k = k,
            .batch = batch};
  if (std::min({m, n, k, batch}) < 0) return CUBLAS_STATUS_INVALID_VALUE;
  for (const Stored& matrices : {p.a, p.b, p.c}) {
    if (matrices.leading < std::max<int64_t>(matrices.rows, 1)) return CUBLAS_STATUS_INVALID_VALUE;
  }
  if (!IsSupported(compute, a_type, b_type, c_type)) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (m * n * batch == 0) return CUBLAS_STATUS_SUCCESS;

  if (!p.c.Fits(batch, handle->gpu) || (k > 0 && !(p.a.Fits(batch, handle->gpu) && p.b.Fits(batch, handle->gpu)))) {
    emulator::Violate("a matrix that does not lie within one block");
  }
  if (batch > 1 && c_stride < p.c.Extent()) emulator::Violate("results of a batch that overlap");
  if (handle->stream != nullptr && handle->stream->capture.has_value() && !handle->has_workspace) {
    emulator::Violate("a product in a graph, with no workspace");
  }
  for (Stored* matrices : {&p.a, &p.b, &p.c}) matrices->data = emulator::TheMachine().memory.Behind(matrices->data);
  ++emulator::counters().products;
  const auto enqueue = [&]<class T>(T) {
    const emulator::Work work{
        p.tf32 || p.a.ElementBytes() == 2 ? emulator::Work::Kind::kProduct : emulator::Work::Kind::kPlainProduct,
        "product", batch * ((m + n) * k * p.a.ElementBytes() + m * n * p.c.ElementBytes()),
        2 * static_cast<double>(batch * m * n * k)};
    return emulator::Enqueue(handle->stream, work,
                             [p, x = *static_cast<const T*>(alpha), y = *static_cast<const T*>(beta)] { p.Run(x, y); });
  };
  const cudaError_t queued = compute == CUBLAS_COMPUTE_64F ? enqueue(0.0) : enqueue(0.0F);
  return queued == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
// NOLINTEND(readability-identifier-naming)
