// Factorisations. cuBLAS has the LU of a batch, and cuSOLVER the rest.
#include <spool/backends/cuda/libraries/data_type.h>
#include <spool/backends/cuda/libraries/library_call.h>
#include <spool/backends/cuda/libraries/shared_library.h>
#include <spool/backends/cuda/runtime_status.h>

#ifndef SPOOL_HAS_CUSOLVER

absl::StatusOr<spool::internal::cuda::Adapter> spool::internal::cuda::OpenCusolver(cudaStream_t) {
  return absl::UnavailableError("Spool was built without the headers of cuSOLVER");
}

#else

#include <cusolverDn.h>
#include <memory>
#include <vector>

// Each calls a function of the libraries, and returns its failure. The second takes the one for T.
#define SPOOL_CALL(function, ...) SPOOL_RETURN_IF_ERROR(Checked(#function, Functions().function(__VA_ARGS__)))
#define SPOOL_CALL_TYPED(prefix, routine, ...)   \
  if constexpr (sizeof(T) == 4) {                \
    SPOOL_CALL(prefix##S##routine, __VA_ARGS__); \
  } else {                                       \
    SPOOL_CALL(prefix##D##routine, __VA_ARGS__); \
  }
#define SPOOL_TYPED_FUNCTIONS(prefix, routine) \
  SPOOL_FUNCTION(prefix##S##routine);          \
  SPOOL_FUNCTION(prefix##D##routine)

namespace spool::internal::cuda {
namespace {

struct BatchedLu {
  SharedLibrary library{Text("libcublas.so.", CUBLAS_VER_MAJOR)};
  SPOOL_FUNCTION(cublasCreate);
  SPOOL_FUNCTION(cublasSetStream);
  SPOOL_TYPED_FUNCTIONS(cublas, getrfBatched);
  SPOOL_TYPED_FUNCTIONS(cublas, getrsBatched);
};

struct Cusolver {
  SharedLibrary library{Text("libcusolver.so.", CUSOLVER_VER_MAJOR)};
  SPOOL_FUNCTION(cusolverDnCreate);
  SPOOL_FUNCTION(cusolverDnCreateParams);
  SPOOL_FUNCTION(cusolverDnSetStream);
  SPOOL_FUNCTION(cusolverDnSetDeterministicMode);
  SPOOL_FUNCTION(cusolverDnXsyevBatched_bufferSize);
  SPOOL_FUNCTION(cusolverDnXsyevBatched);
  SPOOL_TYPED_FUNCTIONS(cusolverDn, potrf_bufferSize);
  SPOOL_TYPED_FUNCTIONS(cusolverDn, potrf);
  SPOOL_TYPED_FUNCTIONS(cusolverDn, potrfBatched);
  SPOOL_TYPED_FUNCTIONS(cusolverDn, getrf_bufferSize);
  SPOOL_TYPED_FUNCTIONS(cusolverDn, getrf);
  SPOOL_TYPED_FUNCTIONS(cusolverDn, getrs);
  SPOOL_TYPED_FUNCTIONS(cusolverDn, geqrf_bufferSize);
  SPOOL_TYPED_FUNCTIONS(cusolverDn, geqrf);
  SPOOL_TYPED_FUNCTIONS(cusolverDn, orgqr_bufferSize);
  SPOOL_TYPED_FUNCTIONS(cusolverDn, orgqr);
  SPOOL_TYPED_FUNCTIONS(cusolverDn, gesvd_bufferSize);
  SPOOL_TYPED_FUNCTIONS(cusolverDn, gesvd);
};

struct SolverFunctions : BatchedLu, Cusolver {};

const SolverFunctions& Functions() {
  static const auto* const loaded = new SolverFunctions;
  return *loaded;
}

// Success is 0 in both libraries.
absl::Status Checked(const char* function, int status) {
  return status == 0 ? absl::OkStatus() : absl::InternalError(Text(function, " failed with status ", status));
}

struct Handles {
  cudaStream_t stream;
  cusolverDnHandle_t solver = nullptr;
  cusolverDnParams_t params = nullptr;
  cublasHandle_t blas = nullptr;
};

// The workspace has the library's own part, and then room for pivots or reflectors, and for the addresses of matrices.
template <class T>
class Factorisation {
 public:
  using enum FactorCall::Position;
  using Kind = FactorCall::Kind;

  Factorisation(const Handles& handles, Kind kind, const Shape& shape)
      : h_(handles),
        kind_(kind),
        batch_(static_cast<int>(shape[0])),
        m_(static_cast<int>(shape[1])),
        n_(static_cast<int>(shape[2])) {}

  int64_t workspace_bytes() const { return pointers_at() + int64_t{2} * batch_ * static_cast<int64_t>(sizeof(T*)); }

  absl::Status Measure(absl::Span<const Array> arrays) {
    T* const a = arrays[kMatrices].as<T>();
    int more = 0;
    switch (kind_) {
      case Kind::kCholesky: SPOOL_CALL_TYPED(cusolverDn, potrf_bufferSize, h_.solver, kLower, n_, a, n_, &work_) break;
      case Kind::kSolve: SPOOL_CALL_TYPED(cusolverDn, getrf_bufferSize, h_.solver, n_, n_, a, n_, &work_) break;
      case Kind::kEigh:
        SPOOL_CALL(cusolverDnXsyevBatched_bufferSize, h_.solver, h_.params, CUSOLVER_EIG_MODE_VECTOR, kLower, n_,
                   Type(), a, n_, Type(), arrays[kSecond].data, Type(), &work_bytes_, &host_bytes_, batch_);
        return absl::OkStatus();
      case Kind::kQr:
        SPOOL_CALL_TYPED(cusolverDn, geqrf_bufferSize, h_.solver, m_, n_, a, m_, &work_)
        SPOOL_CALL_TYPED(cusolverDn, orgqr_bufferSize, h_.solver, m_, n_, n_, a, m_, a, &more)
        break;
      case Kind::kSvd: SPOOL_CALL_TYPED(cusolverDn, gesvd_bufferSize, h_.solver, m_, n_, &work_) break;
    }
    work_ = std::max(work_, more);
    work_bytes_ = work_ * sizeof(T);
    return absl::OkStatus();
  }

  absl::Status Run(absl::Span<const Array> arrays, void* workspace) {
    const bool small = batch_ > 1 && n_ <= kSmallSide;
    if (kind_ == Kind::kEigh) {
      on_host_.resize(host_bytes_);
      SPOOL_CALL(cusolverDnXsyevBatched, h_.solver, h_.params, CUSOLVER_EIG_MODE_VECTOR, kLower, n_, Type(),
                 arrays[kMatrices].data, n_, Type(), arrays[kSecond].data, Type(), workspace, work_bytes_,
                 on_host_.data(), host_bytes_, arrays[kInfo].as<int>(), batch_);
      return absl::OkStatus();
    }
    if (small && (kind_ == Kind::kCholesky || kind_ == Kind::kSolve))
      return RunBatch(arrays, static_cast<char*>(workspace));
    for (int i = 0; i < batch_; ++i) SPOOL_RETURN_IF_ERROR(RunOne(arrays, i, static_cast<char*>(workspace)));
    return absl::OkStatus();
  }

 private:
  static constexpr cublasFillMode_t kLower = CUBLAS_FILL_MODE_LOWER;
  static constexpr int kSmallSide = 256;

  static cudaDataType Type() { return DataTypeOf(DTypeOf<T>()); }
  static T* ItemOf(const Array& array, int i) { return array.as<T>() + array.size() / array.shape[0] * i; }
  int64_t pivots_at() const { return static_cast<int64_t>(work_bytes_ / 256 + 1) * 256; }
  int64_t pointers_at() const { return pivots_at() + (int64_t{batch_} * n_ + 1) * 8; }

  absl::Status RunBatch(absl::Span<const Array> arrays, char* workspace) const {
    std::vector<T*> addresses;
    for (const int position : {kMatrices, kSecond}) {
      for (int i = 0; i < batch_ && arrays[position]; ++i) addresses.push_back(ItemOf(arrays[position], i));
    }
    auto** const matrices = reinterpret_cast<T**>(workspace + pointers_at());
    auto* const pivots = reinterpret_cast<int*>(workspace + pivots_at());
    // From pageable memory, this returns once it has read the bytes.
    SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaMemcpyAsync, matrices, addresses.data(), addresses.size() * sizeof(T*),
                                     cudaMemcpyHostToDevice, h_.stream));
    if (kind_ == Kind::kCholesky) {
      SPOOL_CALL_TYPED(cusolverDn, potrfBatched, h_.solver, kLower, n_, matrices, n_, arrays[kInfo].as<int>(), batch_)
      return absl::OkStatus();
    }
    int bad_argument = 0;
    SPOOL_CALL_TYPED(cublas, getrfBatched, h_.blas, n_, matrices, n_, pivots, arrays[kInfo].as<int>(), batch_)
    SPOOL_CALL_TYPED(cublas, getrsBatched, h_.blas, CUBLAS_OP_N, n_, static_cast<int>(arrays[kSecond].shape[2]),
                     matrices, n_, pivots, matrices + batch_, n_, &bad_argument, batch_)
    return Checked("getrsBatched", bad_argument);
  }

  absl::Status RunOne(absl::Span<const Array> arrays, int i, char* workspace) const {
    T* const a = ItemOf(arrays[kMatrices], i);
    int* const info = arrays[kInfo].as<int>() + i;
    auto* const work = reinterpret_cast<T*>(workspace);
    auto* const pivots = reinterpret_cast<int*>(workspace + pivots_at());
    auto* const spare = reinterpret_cast<T*>(pivots);
    if (kind_ == Kind::kCholesky) {
      SPOOL_CALL_TYPED(cusolverDn, potrf, h_.solver, kLower, n_, a, n_, work, work_, info)
    } else if (kind_ == Kind::kSolve) {
      SPOOL_CALL_TYPED(cusolverDn, getrf, h_.solver, n_, n_, a, n_, work, pivots, info)
      SPOOL_CALL_TYPED(cusolverDn, getrs, h_.solver, CUBLAS_OP_N, n_, static_cast<int>(arrays[kSecond].shape[2]), a, n_,
                       pivots, ItemOf(arrays[kSecond], i), n_, pivots + n_)
    } else if (kind_ == Kind::kQr) {
      SPOOL_CALL_TYPED(cusolverDn, geqrf, h_.solver, m_, n_, a, m_, spare, work, work_, info)
      SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaMemcpy2DAsync, ItemOf(arrays[kSecond], i), n_ * sizeof(T), a, m_ * sizeof(T),
                                       n_ * sizeof(T), n_, cudaMemcpyDeviceToDevice, h_.stream));
      SPOOL_CALL_TYPED(cusolverDn, orgqr, h_.solver, m_, n_, n_, a, m_, spare, work, work_, info)
    } else {
      SPOOL_CALL_TYPED(cusolverDn, gesvd, h_.solver, 'S', 'S', m_, n_, a, m_, ItemOf(arrays[kThird], i),
                       ItemOf(arrays[kSecond], i), m_, ItemOf(arrays[kFourth], i), n_, work, work_, spare, info)
    }
    return absl::OkStatus();
  }

  Handles h_;
  Kind kind_;
  int batch_;
  int m_;
  int n_;
  // In elements, and in bytes.
  int work_ = 0;
  size_t work_bytes_ = 0;
  size_t host_bytes_ = 0;
  std::vector<char> on_host_;
};

template <class T>
absl::StatusOr<Plan> PlanFactorisation(const Handles& handles, FactorCall::Kind kind, absl::Span<const Array> arrays) {
  const Shape& shape = arrays[FactorCall::kMatrices].shape;
  if (std::ranges::any_of(arrays, [](const Array& array) { return array.size() > INT32_MAX; })) {
    return absl::UnimplementedError("cuSOLVER counts in 32 bits");
  }
  // These two go a matrix at a time, with many launches for each.
  if ((kind == FactorCall::Kind::kQr || kind == FactorCall::Kind::kSvd) && shape[0] > 1 &&
      shape[1] * shape[2] < 64 * 64) {
    return absl::UnimplementedError("the CPU is faster on a batch of small matrices");
  }
  const auto factorisation = std::make_shared<Factorisation<T> >(handles, kind, shape);
  SPOOL_RETURN_IF_ERROR(factorisation->Measure(arrays));
  return Plan{factorisation->workspace_bytes(), std::bind_front(&Factorisation<T>::Run, factorisation)};
}

}  // namespace

absl::StatusOr<Adapter> OpenCusolver(cudaStream_t stream) {
  SPOOL_RETURN_IF_ERROR(Functions().BatchedLu::library.status());
  SPOOL_RETURN_IF_ERROR(Functions().Cusolver::library.status());
  Handles handles{stream};
  SPOOL_CALL(cusolverDnCreate, &handles.solver);
  SPOOL_CALL(cusolverDnCreateParams, &handles.params);
  SPOOL_CALL(cusolverDnSetStream, handles.solver, stream);
  SPOOL_CALL(cusolverDnSetDeterministicMode, handles.solver, CUSOLVER_DETERMINISTIC_RESULTS);
  SPOOL_CALL(cublasCreate, &handles.blas);
  SPOOL_CALL(cublasSetStream, handles.blas, stream);
  return Adapter([=](const LibraryCall& call, absl::Span<const Array> arrays) {
    return (arrays[0].dtype == DType::kF32
                ? PlanFactorisation<float>
                : PlanFactorisation<double>)(handles, std::get<FactorCall>(call).kind, arrays);
  });
}

}  // namespace spool::internal::cuda

#endif
