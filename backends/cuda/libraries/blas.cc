#include <spool/backends/cuda/job.h>
#include <spool/backends/cuda/libraries/blas.h>
#include <spool/backends/cuda/libraries/data_type.h>
#include <spool/backends/cuda/libraries/shared_library.h>

#include <algorithm>
#include <cublas_v2.h>
#include <optional>

namespace spool::internal::cuda {
namespace {

struct Cublas {
  static const Cublas& Loaded() {
    static const auto* const loaded = new Cublas;
    return *loaded;
  }

  absl::Status StatusOf(cublasStatus_t status) const {
    if (status == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
    return {status == CUBLAS_STATUS_ALLOC_FAILED ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
            Text("cuBLAS failed: ", cublasGetStatusName(status))};
  }

  SharedLibrary library{Text("libcublas.so.", CUBLAS_VER_MAJOR)};
  SPOOL_FUNCTION(cublasCreate);
  SPOOL_FUNCTION(cublasSetStream);
  SPOOL_FUNCTION(cublasSetWorkspace);
  SPOOL_FUNCTION(cublasSetMathMode);
  SPOOL_FUNCTION(cublasGemmStridedBatchedEx_64);
  SPOOL_FUNCTION(cublasGetStatusName);
};

// cuBLAS stores by columns, so to it a batch of row-major matrices is their transposes.
struct BlasOperand {
  void* data;
  cublasOperation_t operation;
  int64_t leading;
  int64_t batch_stride;
};

std::optional<BlasOperand> AsItLies(const Array& x) {
  const int rows = x.rank() - 2;
  const int columns = x.rank() - 1;
  const View starts = x.Slice(rows, 0, 1).Slice(columns, 0, 1);
  if (starts.axes > 1 || starts.strides[0] < 0) return std::nullopt;
  for (const auto& [outer, inner, operation] : {std::tuple(rows, columns, CUBLAS_OP_N), {columns, rows, CUBLAS_OP_T}}) {
    const int64_t leading = x.shape[outer] > 1 ? x.strides[outer] : x.shape[inner];
    if ((x.shape[inner] == 1 || x.strides[inner] == 1) && leading >= x.shape[inner]) {
      return BlasOperand{x.data, operation, leading, starts.sizes[0] > 1 ? starts.strides[0] : 0};
    }
  }
  return std::nullopt;
}

BlasOperand Readable(Job& job, const Array& x) { return *AsItLies(AsItLies(x).has_value() ? x : job.Dense(x)); }

}  // namespace

absl::Status Blas::Start(Job& job) {
  // What NVIDIA recommends for its largest GPUs. With its own workspace, cuBLAS allocates nothing inside a CUDA graph.
  constexpr size_t kWorkspaceBytes = 32 << 20;
  const Cublas& cublas = Cublas::Loaded();
  SPOOL_RETURN_IF_ERROR(cublas.library.status());
  if (handle_ == nullptr) SPOOL_RETURN_IF_ERROR(cublas.StatusOf(cublas.cublasCreate(&handle_)));
  if (workspace_ == nullptr) SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaMalloc, &workspace_, kWorkspaceBytes));
  // Setting the stream resets the workspace.
  SPOOL_RETURN_IF_ERROR(cublas.StatusOf(cublas.cublasSetStream(handle_, job.gpu().stream())));
  SPOOL_RETURN_IF_ERROR(cublas.StatusOf(cublas.cublasSetWorkspace(handle_, workspace_, kWorkspaceBytes)));
  SPOOL_RETURN_IF_ERROR(
      cublas.StatusOf(cublas.cublasSetMathMode(handle_, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION)));
  started_ = true;
  return absl::OkStatus();
}

void Blas::Multiply(Job& job, const Array& a, const Array& b, const Array& c, bool accumulate) {
  const int64_t k = a.shape.back();
  if (k == 0 && !accumulate) job.Zero(c);
  if (k == 0 || c.size() == 0) return;
  const BlasOperand left = Readable(job, a);
  const BlasOperand right = Readable(job, b);
  const BlasOperand result = *AsItLies(c);
  if (job.ok() && !started_) job.Note(Start(job));
  if (!job.ok()) return;

  const int64_t m = c.shape[c.rank() - 2];
  const int64_t n = c.shape.back();
  const auto run = [&]<class Scalar>(Scalar one, cublasComputeType_t compute) {
    const Scalar kept = accumulate ? 1 : 0;
    const Cublas& cublas = Cublas::Loaded();
    job.Note(cublas.StatusOf(
        cublas.cublasGemmStridedBatchedEx_64(handle_, right.operation, left.operation, n, m, k, &one,                 //
                                             right.data, DataTypeOf(b.dtype), right.leading, right.batch_stride,      //
                                             left.data, DataTypeOf(a.dtype), left.leading, left.batch_stride, &kept,  //
                                             result.data, DataTypeOf(c.dtype), result.leading, result.batch_stride,   //
                                             c.size() / (m * n), compute, CUBLAS_GEMM_DEFAULT)));
  };
  if (a.dtype == DType::kF64) return run(1.0, CUBLAS_COMPUTE_64F);
  run(1.0F, tf32_ && a.dtype == DType::kF32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F);
}

}  // namespace spool::internal::cuda
