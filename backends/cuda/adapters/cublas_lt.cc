// Products with epilogues. cuBLASLt stores by columns, so it is asked for the transpose: c' = b' a'.
#include <spool/backends/cuda/libraries/data_type.h>
#include <spool/backends/cuda/libraries/library_call.h>
#include <spool/backends/cuda/libraries/shared_library.h>
#include <spool/base/message.h>

#include <cublasLt.h>
#include <memory>

// Calls a function of the library, and returns its failure.
#define SPOOL_LT(function, ...) SPOOL_RETURN_IF_ERROR(Lt().StatusOf(#function, Lt().function(__VA_ARGS__)))

namespace spool::internal::cuda {
namespace {

struct CublasLt {
  absl::Status StatusOf(const char* function, cublasStatus_t status) const {
    if (status == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
    return absl::InternalError(Text(function, " failed: ", cublasLtGetStatusName(status)));
  }

  SharedLibrary library{Text("libcublasLt.so.", CUBLAS_VER_MAJOR)};
  SPOOL_FUNCTION(cublasLtGetStatusName);
  SPOOL_FUNCTION(cublasLtCreate);
  SPOOL_FUNCTION(cublasLtMatmulDescInit_internal);
  SPOOL_FUNCTION(cublasLtMatmulDescSetAttribute);
  SPOOL_FUNCTION(cublasLtMatrixLayoutInit_internal);
  SPOOL_FUNCTION(cublasLtMatmulPreferenceInit_internal);
  SPOOL_FUNCTION(cublasLtMatmulPreferenceSetAttribute);
  SPOOL_FUNCTION(cublasLtMatmulAlgoGetHeuristic);
  SPOOL_FUNCTION(cublasLtMatmul);
};

const CublasLt& Lt() {
  static const auto* const loaded = new CublasLt;
  return *loaded;
}

bool IsByRows(const Array& x) { return x.strides[1] == 1 && x.strides[0] >= x.shape[1]; }

class Matmul {
 public:
  using enum ProductCall::Position;

  Matmul(cublasLtHandle_t handle, cudaStream_t stream) : handle_(handle), stream_(stream) {}

  int64_t workspace_bytes() const { return static_cast<int64_t>(choice_.workspaceSize); }

  absl::Status Choose(const ProductCall& call, absl::Span<const Array> arrays) {
    const bool wide = arrays[kA].dtype == DType::kF64;
    SPOOL_LT(cublasLtMatmulDescInit_internal, &operation_, sizeof(operation_),
             wide ? CUBLAS_COMPUTE_64F : (call.tf32 != 0 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F),
             wide ? CUDA_R_64F : CUDA_R_32F);
    SPOOL_RETURN_IF_ERROR(Set(CUBLASLT_MATMUL_DESC_TRANSA, IsByRows(arrays[kB]) ? CUBLAS_OP_N : CUBLAS_OP_T));
    SPOOL_RETURN_IF_ERROR(Set(CUBLASLT_MATMUL_DESC_TRANSB, IsByRows(arrays[kA]) ? CUBLAS_OP_N : CUBLAS_OP_T));
    SPOOL_RETURN_IF_ERROR(Set(CUBLASLT_MATMUL_DESC_EPILOGUE, EpilogueOf(call, arrays)));
    if (arrays[kBeforeGelu])
      SPOOL_RETURN_IF_ERROR(Set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, arrays[kBeforeGelu].strides[0]));
    SPOOL_RETURN_IF_ERROR(PointAt(arrays));

    cublasLtMatmulPreferenceOpaque_t preference;
    SPOOL_LT(cublasLtMatmulPreferenceInit_internal, &preference, sizeof(preference));
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t key, auto value) {
      SPOOL_LT(cublasLtMatmulPreferenceSetAttribute, &preference, key, &value, sizeof(value));
      return absl::OkStatus();
    };
    // What NVIDIA recommends for its largest GPUs. A split sum is then kept in f32, and added up in a fixed order.
    SPOOL_RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{32} << 20));
    SPOOL_RETURN_IF_ERROR(
        prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}));
    constexpr std::array kAlignments = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    const std::array<const Array*, 4> matrices = MatricesOf(arrays);
    for (size_t i = 0; i < matrices.size(); ++i) {
      const Array x = IsByRows(*matrices[i]) ? *matrices[i] : matrices[i]->Transposed();
      SPOOL_LT(cublasLtMatrixLayoutInit_internal, &layouts_[i], sizeof(layouts_[i]), DataTypeOf(x.dtype), x.shape[1],
               x.shape[0], x.strides[0]);
      SPOOL_RETURN_IF_ERROR(prefer(kAlignments[i], static_cast<uint32_t>(AlignmentOf(x))));
    }
    // The heuristic is told nothing of these.
    for (const int vector : {kBias, kBeforeGelu, kRowSums}) {
      if (AlignmentOf(arrays[vector]) < 16) return absl::UnimplementedError("an epilogue's array is not aligned");
    }
    int found = 0;
    SPOOL_LT(cublasLtMatmulAlgoGetHeuristic, handle_, &operation_, layouts_.data(), &layouts_[1], &layouts_[2],
             &layouts_[3], &preference, 1, &choice_, &found);
    return found > 0 ? absl::OkStatus() : absl::UnimplementedError("cuBLASLt has no algorithm");
  }

  absl::Status Run(absl::Span<const Array> arrays, void* workspace) {
    SPOOL_RETURN_IF_ERROR(PointAt(arrays));
    const std::array<const Array*, 4> x = MatricesOf(arrays);
    // Zero is the same in both types.
    static constexpr double kWide[] = {0, 1};
    static constexpr float kNarrow = 1;
    const void* one = arrays[kA].dtype == DType::kF64 ? static_cast<const void*>(&kWide[1]) : &kNarrow;
    SPOOL_LT(cublasLtMatmul, handle_, &operation_, one, x[0]->data, layouts_.data(), x[1]->data, &layouts_[1],
             arrays[kAddend] ? one : kWide, x[2]->data, &layouts_[2], x[3]->data, &layouts_[3], &choice_.algo,
             workspace, choice_.workspaceSize, stream_);
    return absl::OkStatus();
  }

 private:
  // Its A, B, C and D.
  static std::array<const Array*, 4> MatricesOf(absl::Span<const Array> arrays) {
    return {&arrays[kB], &arrays[kA], &arrays[arrays[kAddend] ? kAddend : kC], &arrays[kC]};
  }

  static cublasLtEpilogue_t EpilogueOf(const ProductCall& call, absl::Span<const Array> arrays) {
    if (arrays[kRowSums]) return CUBLASLT_EPILOGUE_BGRADB;
    if (call.gelu == ProductCall::Gelu::kSlope) return CUBLASLT_EPILOGUE_DGELU;
    if (call.gelu == ProductCall::Gelu::kNone)
      return arrays[kBias] ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
    if (arrays[kBeforeGelu]) return arrays[kBias] ? CUBLASLT_EPILOGUE_GELU_AUX_BIAS : CUBLASLT_EPILOGUE_GELU_AUX;
    return arrays[kBias] ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  }

  template <class T>
  absl::Status Set(cublasLtMatmulDescAttributes_t key, T value) {
    SPOOL_LT(cublasLtMatmulDescSetAttribute, &operation_, key, &value, sizeof(value));
    return absl::OkStatus();
  }

  absl::Status PointAt(absl::Span<const Array> arrays) {
    SPOOL_RETURN_IF_ERROR(Set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, arrays[arrays[kRowSums] ? kRowSums : kBias].data));
    return Set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, arrays[kBeforeGelu].data);
  }

  cublasLtHandle_t handle_;
  cudaStream_t stream_;
  cublasLtMatmulDescOpaque_t operation_ = {};
  std::array<cublasLtMatrixLayoutOpaque_t, 4> layouts_ = {};
  cublasLtMatmulHeuristicResult_t choice_ = {};
};

}  // namespace

absl::StatusOr<Adapter> OpenCublasLt(cudaStream_t stream) {
  SPOOL_RETURN_IF_ERROR(Lt().library.status());
  cublasLtHandle_t handle = nullptr;
  SPOOL_LT(cublasLtCreate, &handle);
  return Adapter([=](const LibraryCall& call, absl::Span<const Array> arrays) -> absl::StatusOr<Plan> {
    const auto matmul = std::make_shared<Matmul>(handle, stream);
    SPOOL_RETURN_IF_ERROR(matmul->Choose(std::get<ProductCall>(call), arrays));
    return Plan{matmul->workspace_bytes(), std::bind_front(&Matmul::Run, matmul)};
  });
}

}  // namespace spool::internal::cuda
