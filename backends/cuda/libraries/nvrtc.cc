#include <spool/backends/cuda/libraries/nvrtc.h>
#include <spool/backends/cuda/libraries/shared_library.h>
#include <spool/backends/cuda/runtime_status.h>

#include <memory>
#include <nvrtc.h>

namespace spool::internal::cuda {
namespace {

struct Nvrtc {
  Nvrtc() {
    SPOOL_FIND(library, create, nvrtcCreateProgram);
    SPOOL_FIND(library, destroy, nvrtcDestroyProgram);
    SPOOL_FIND(library, compile, nvrtcCompileProgram);
    SPOOL_FIND(library, log_size, nvrtcGetProgramLogSize);
    SPOOL_FIND(library, log, nvrtcGetProgramLog);
    SPOOL_FIND(library, cubin_size, nvrtcGetCUBINSize);
    SPOOL_FIND(library, cubin, nvrtcGetCUBIN);
    SPOOL_FIND(library, error_string, nvrtcGetErrorString);
  }

  absl::StatusOr<std::string> Cubin(const std::string& source, const std::string& architecture) const {
    SPOOL_RETURN_IF_ERROR(library.status());
    std::vector<const char*> names;
    std::vector<const char*> texts;
    for (const auto& [name, text] : EmbeddedHeaders()) {
      names.push_back(name);
      texts.push_back(text);
    }
    nvrtcProgram program = nullptr;
    nvrtcResult result =
        create(&program, source.c_str(), "chains.cu", static_cast<int>(names.size()), texts.data(), names.data());
    if (result != NVRTC_SUCCESS) return absl::InternalError(Text("NVRTC failed: ", error_string(result)));
    const std::unique_ptr<nvrtcProgram, decltype(destroy)> owned(&program, destroy);

    // As for the other kernels, multiply-adds are fused only where written.
    const char* options[] = {architecture.c_str(), "--std=c++20", "--fmad=false",
                             "--device-as-default-execution-space"};
    result = compile(program, std::size(options), options);
    const auto fetch = [&](auto* size_of, auto* get) {
      size_t size = 0;
      std::string bytes(size_of(program, &size) == NVRTC_SUCCESS ? size : 0, '\0');
      return !bytes.empty() && get(program, bytes.data()) == NVRTC_SUCCESS ? bytes : std::string();
    };
    if (result == NVRTC_SUCCESS) return fetch(cubin_size, cubin);
    return absl::InternalError(Text("NVRTC failed: ", error_string(result), "\n", fetch(log_size, log).c_str()));
  }

  SharedLibrary library{Text("libnvrtc.so.", CUDART_VERSION / 1000)};
  decltype(nvrtcCreateProgram)* create;
  decltype(nvrtcDestroyProgram)* destroy;
  decltype(nvrtcCompileProgram)* compile;
  decltype(nvrtcGetProgramLogSize)* log_size;
  decltype(nvrtcGetProgramLog)* log;
  decltype(nvrtcGetCUBINSize)* cubin_size;
  decltype(nvrtcGetCUBIN)* cubin;
  decltype(nvrtcGetErrorString)* error_string;
};

}  // namespace

absl::StatusOr<std::vector<const void*>> CompileKernels(int ordinal, const std::string& source,
                                                        absl::Span<const std::string> names) {
  static const auto* const nvrtc = new Nvrtc;
  int major = 0;
  int minor = 0;
  SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaDeviceGetAttribute, &major, cudaDevAttrComputeCapabilityMajor, ordinal));
  SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaDeviceGetAttribute, &minor, cudaDevAttrComputeCapabilityMinor, ordinal));
  const absl::StatusOr<std::string> cubin = nvrtc->Cubin(source, Text("--gpu-architecture=sm_", major, minor));
  SPOOL_RETURN_IF_ERROR(cubin.status());

  cudaLibrary_t library = nullptr;
  SPOOL_RETURN_IF_ERROR(
      SPOOL_CUDA(cudaLibraryLoadData, &library, cubin->data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  std::vector<const void*> entries;
  for (const std::string& name : names) {
    cudaKernel_t kernel = nullptr;
    SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaLibraryGetKernel, &kernel, library, name.c_str()));
    entries.push_back(kernel);
  }
  return entries;
}

}  // namespace spool::internal::cuda
