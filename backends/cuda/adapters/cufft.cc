// Fourier transforms.
#include <spool/backends/cuda/libraries/library_call.h>
#include <spool/backends/cuda/libraries/shared_library.h>
#include <spool/base/message.h>

#ifndef SPOOL_HAS_CUFFT

absl::StatusOr<spool::internal::cuda::Adapter> spool::internal::cuda::OpenCufft(cudaStream_t) {
  return absl::UnavailableError("Spool was built without the headers of cuFFT");
}

#else

#include <cufftXt.h>
#include <memory>

#define SPOOL_CUFFT(function, ...) SPOOL_RETURN_IF_ERROR(CufftStatus(#function, TheCufft().function(__VA_ARGS__)))

namespace spool::internal::cuda {
namespace {

struct Cufft {
  SharedLibrary library{Text("libcufft.so.", CUFFT_VER_MAJOR)};
  SPOOL_FUNCTION(cufftCreate);
  SPOOL_FUNCTION(cufftDestroy);
  SPOOL_FUNCTION(cufftSetAutoAllocation);
  SPOOL_FUNCTION(cufftSetStream);
  SPOOL_FUNCTION(cufftSetWorkArea);
  SPOOL_FUNCTION(cufftXtMakePlanMany);
  SPOOL_FUNCTION(cufftXtExec);
};

const Cufft& TheCufft() {
  static const auto* const loaded = new Cufft;
  return *loaded;
}

absl::Status CufftStatus(const char* function, cufftResult result) {
  if (result == CUFFT_SUCCESS) return absl::OkStatus();
  return absl::InternalError(Text(function, " failed with status ", static_cast<int>(result)));
}

cudaDataType LineType(const Array& lines) {
  if (lines.dtype == DType::kF32) return lines.rank() == 2 ? CUDA_R_32F : CUDA_C_32F;
  return lines.rank() == 2 ? CUDA_R_64F : CUDA_C_64F;
}

absl::StatusOr<Plan> PlanFft(cudaStream_t stream, const FftCall& call, absl::Span<const Array> planned) {
  using enum FftCall::Position;
  cufftHandle created = 0;
  SPOOL_CUFFT(cufftCreate, &created);
  const std::shared_ptr<const cufftHandle> handle(new cufftHandle(created), [](const cufftHandle* own) {
    TheCufft().cufftDestroy(*own);
    delete own;
  });
  const bool inverse = call.inverse != 0;
  long long length = planned[inverse ? kResult : kInput].shape[1];  // NOLINT(google-runtime-int)
  size_t workspace_bytes = 0;
  SPOOL_CUFFT(cufftSetAutoAllocation, created, 0);
  // Without embeddings, the lines are dense and follow each other.
  SPOOL_CUFFT(cufftXtMakePlanMany, created, 1, &length, nullptr, 1, 0, LineType(planned[kInput]), nullptr, 1, 0,
              LineType(planned[kResult]), planned[kInput].shape[0], &workspace_bytes,
              LineType(planned[inverse ? kInput : kResult]));
  SPOOL_CUFFT(cufftSetStream, created, stream);
  return Plan{static_cast<int64_t>(workspace_bytes), [=](absl::Span<const Array> arrays, void* workspace) {
                if (workspace != nullptr) SPOOL_CUFFT(cufftSetWorkArea, *handle, workspace);
                SPOOL_CUFFT(cufftXtExec, *handle, arrays[kInput].data, arrays[kResult].data,
                            inverse ? CUFFT_INVERSE : CUFFT_FORWARD);
                return absl::OkStatus();
              }};
}

}  // namespace

absl::StatusOr<Adapter> OpenCufft(cudaStream_t stream) {
  SPOOL_RETURN_IF_ERROR(TheCufft().library.status());
  return Adapter([=](const LibraryCall& call, absl::Span<const Array> arrays) {
    return PlanFft(stream, std::get<FftCall>(call), arrays);
  });
}

}  // namespace spool::internal::cuda

#endif
