#include <spool/backends/cuda/libraries/kernel_cache.h>
#include <spool/backends/cuda/libraries/nvrtc.h>
#include <spool/backends/cuda/libraries/shared_library.h>
#include <spool/backends/cuda/runtime_status.h>

#include <memory>
#include <nvrtc.h>

namespace spool::internal::cuda {
namespace {

struct Nvrtc {
  absl::StatusOr<std::string> Cubin(const std::string& source, const std::string& architecture) const {
    SPOOL_RETURN_IF_ERROR(library.status());
    std::vector<const char*> names;
    std::vector<const char*> texts;
    for (const auto& [name, text] : EmbeddedHeaders()) {
      names.push_back(name);
      texts.push_back(text);
    }
    nvrtcProgram program = nullptr;
    nvrtcResult result = nvrtcCreateProgram(&program, source.c_str(), "chains.cu", static_cast<int>(names.size()),
                                            texts.data(), names.data());
    if (result != NVRTC_SUCCESS) return absl::InternalError(Text("NVRTC failed: ", nvrtcGetErrorString(result)));
    const std::unique_ptr<nvrtcProgram, decltype(nvrtcDestroyProgram)> owned(&program, nvrtcDestroyProgram);

    // As for the other kernels, multiply-adds are fused only where written.
    const char* options[] = {architecture.c_str(), "--std=c++20", "--fmad=false",
                             "--device-as-default-execution-space"};
    result = nvrtcCompileProgram(program, std::size(options), options);
    const auto fetch = [&](auto* size_of, auto* get) {
      size_t size = 0;
      std::string bytes(size_of(program, &size) == NVRTC_SUCCESS ? size : 0, '\0');
      return !bytes.empty() && get(program, bytes.data()) == NVRTC_SUCCESS ? bytes : std::string();
    };
    if (result == NVRTC_SUCCESS) return fetch(nvrtcGetCUBINSize, nvrtcGetCUBIN);
    return absl::InternalError(Text("NVRTC failed: ", nvrtcGetErrorString(result), "\n",
                                    fetch(nvrtcGetProgramLogSize, nvrtcGetProgramLog).c_str()));
  }

  SharedLibrary library{Text("libnvrtc.so.", CUDART_VERSION / 1000),
                        Text("libnvrtc-builtins.so.", CUDART_VERSION / 1000, ".", CUDART_VERSION % 1000 / 10)};
  SPOOL_FUNCTION(nvrtcCreateProgram);
  SPOOL_FUNCTION(nvrtcDestroyProgram);
  SPOOL_FUNCTION(nvrtcCompileProgram);
  SPOOL_FUNCTION(nvrtcGetProgramLogSize);
  SPOOL_FUNCTION(nvrtcGetProgramLog);
  SPOOL_FUNCTION(nvrtcGetCUBINSize);
  SPOOL_FUNCTION(nvrtcGetCUBIN);
  SPOOL_FUNCTION(nvrtcGetErrorString);
};

}  // namespace

absl::StatusOr<std::vector<const void*>> CompileKernels(int ordinal, const std::string& source,
                                                        absl::Span<const std::string> names) {
  int major = 0;
  int minor = 0;
  SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaDeviceGetAttribute, &major, cudaDevAttrComputeCapabilityMajor, ordinal));
  SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaDeviceGetAttribute, &minor, cudaDevAttrComputeCapabilityMinor, ordinal));
  const std::string architecture = Text("--gpu-architecture=sm_", major, minor);
  std::string key = Text(CUDART_VERSION, architecture, "\n", source);
  for (const EmbeddedHeader& header : EmbeddedHeaders()) key += header.text;

  cudaLibrary_t library = nullptr;
  const auto load = [&](const std::string& cubin) {
    return SPOOL_CUDA(cudaLibraryLoadData, &library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  };
  if (const std::string cached = FindCachedCode(key); cached.empty() || !load(cached).ok()) {
    static const auto* const nvrtc = new Nvrtc;
    const absl::StatusOr<std::string> cubin = nvrtc->Cubin(source, architecture);
    SPOOL_RETURN_IF_ERROR(cubin.status());
    SPOOL_RETURN_IF_ERROR(load(*cubin));
    CacheCode(key, *cubin);
  }
  std::vector<const void*> entries;
  for (const std::string& name : names) {
    cudaKernel_t kernel = nullptr;
    SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaLibraryGetKernel, &kernel, library, name.c_str()));
    entries.push_back(kernel);
  }
  return entries;
}

}  // namespace spool::internal::cuda
