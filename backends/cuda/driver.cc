#include <spool/backends/cuda/driver.h>
#include <spool/backends/cuda/kernels/update.h>
#include <spool/backends/cuda/runtime_status.h>

#include <cuda.h>

namespace spool::internal::cuda {
namespace {

// Each as it was in that version of CUDA, which every later driver still has.
struct Driver {
  static constexpr unsigned kVersion = 11000;

  static const Driver& Loaded() {
    static const auto* const loaded = new Driver;
    return *loaded;
  }

  template <class Function>
  Function* Find(const char* name) {
    void* address = nullptr;
    status.Update(SPOOL_CUDA(cudaGetDriverEntryPointByVersion, name, &address, kVersion, cudaEnableDefault, nullptr));
    if (address == nullptr) status.Update(absl::UnavailableError(Text("the driver has no ", name)));
    return reinterpret_cast<Function*>(address);
  }

  absl::Status status;
  CUresult (*get_device)(CUdevice*, int) = Find<CUresult(CUdevice*, int)>("cuDeviceGet");
  CUresult (*get_state)(CUdevice, unsigned*,
                        int*) = Find<CUresult(CUdevice, unsigned*, int*)>("cuDevicePrimaryCtxGetState");
  CUresult (*create)(CUcontext*, unsigned, CUdevice) = Find<CUresult(CUcontext*, unsigned, CUdevice)>("cuCtxCreate");
  CUresult (*destroy)(CUcontext) = Find<CUresult(CUcontext)>("cuCtxDestroy");
};

bool HasContext(int ordinal) {
  const Driver& driver = Driver::Loaded();
  CUdevice device = 0;
  unsigned flags = 0;
  int active = 1;
  if (driver.status.ok() && driver.get_device(&device, ordinal) == CUDA_SUCCESS)
    driver.get_state(device, &flags, &active);
  return active != 0;
}

}  // namespace

CurrentGpuScope::CurrentGpuScope(int ordinal, bool choose) : ordinal_(ordinal), outer_(ordinal) {
  cudaGetDevice(&outer_);
  if (choose && outer_ != ordinal) cudaSetDevice(ordinal);
}

CurrentGpuScope::~CurrentGpuScope() {
  if (outer_ != ordinal_ && HasContext(outer_)) cudaSetDevice(outer_);
}

absl::Status TryKernel(int ordinal) {
  const Driver& driver = Driver::Loaded();
  SPOOL_RETURN_IF_ERROR(driver.status);
  CUdevice device = 0;
  CUcontext context = nullptr;
  CUresult made = driver.get_device(&device, ordinal);
  if (made == CUDA_SUCCESS) made = driver.create(&context, 0, device);
  // The runtime numbers its errors as the driver does.
  SPOOL_RETURN_IF_ERROR(StatusOf("cuCtxCreate", static_cast<cudaError_t>(made)));
  NoParams params;
  void* arguments[] = {&params};
  absl::Status status = SPOOL_CUDA(cudaLaunchKernel, EmptyKernel().entry, dim3(1), dim3(kWarp), arguments, 0, nullptr);
  status.Update(SPOOL_CUDA(cudaStreamSynchronize, nullptr));
  driver.destroy(context);
  return status;
}

}  // namespace spool::internal::cuda
