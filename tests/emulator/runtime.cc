// The functions of the CUDA runtime that Spool calls, with the limits that its documentation gives them.
#include <algorithm>
#include <cstring>
#include <cuda.h>
#include <memory>
#include <utility>

#include "tests/emulator/machine.h"
#include "tests/emulator/threads.h"

// NOLINTBEGIN(readability-identifier-naming)
struct CUevent_st {
  cudaStream_t stream = nullptr;
  int64_t total = 0;
};

struct CUgraphExec_st {
  std::shared_ptr<const CUgraph_st> graph;
};

namespace {

namespace emulator = spool::emulator;
using emulator::CurrentGpu;
using emulator::TheMachine;

thread_local cudaError_t last_error = cudaSuccess;

std::vector<cudaStream_t>& Streams() {
  static auto* const streams = new std::vector<cudaStream_t>;
  return *streams;
}

// Runs the body of a call.
template <class Body>
cudaError_t Api(const Body& body) {
  const std::lock_guard lock(TheMachine().mutex);
  const cudaError_t error = !emulator::settings().has_driver ? cudaErrorInsufficientDriver
                            : emulator::settings().gpus == 0 ? cudaErrorNoDevice
                                                             : body();
  if (error != cudaSuccess) last_error = error;
  return error;
}

template <class T, class Value>
cudaError_t Give(T* out, const Value& value) {
  *out = value;
  return cudaSuccess;
}

bool IsPinned(const void* first, size_t bytes) {
  const auto* from = static_cast<const char*>(first);
  return std::ranges::any_of(TheMachine().pinned, [&](const auto& block) {
    return block.first <= from && from + bytes <= block.first + block.second;
  });
}

void* Behind(const void* address) { return TheMachine().memory.Behind(address); }

bool IsOnDevice(const void* first, size_t bytes) { return TheMachine().memory.Holds(first, bytes, CurrentGpu()); }

// The default stream of a context that the driver was asked for, which is then the thread's current one.
thread_local std::unique_ptr<CUstream_st> own_context;

cudaStream_t OrDefault(cudaStream_t stream) { return stream != nullptr ? stream : own_context.get(); }

CUresult GetDevice(CUdevice* device, int ordinal) { return static_cast<CUresult>(Give(device, ordinal)); }

CUresult GetPrimaryState(CUdevice device, unsigned*, int* active) {
  return static_cast<CUresult>(Api([&] { return Give(active, emulator::HasContext(device)); }));
}

CUresult CreateContext(CUcontext* context, unsigned, CUdevice device) {
  own_context = std::make_unique<CUstream_st>(CUstream_st{device});
  // The handle remembers the GPU that was current before.
  return static_cast<CUresult>(
      Give(context, reinterpret_cast<CUcontext>(new int(std::exchange(CurrentGpu(), device)))));
}

CUresult DestroyContext(CUcontext context) {
  own_context.reset();
  CurrentGpu() = *std::unique_ptr<int>(reinterpret_cast<int*>(context));
  return CUDA_SUCCESS;
}

}  // namespace

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version, unsigned long long,
                                             cudaDriverEntryPointQueryResult*) {
  // From 11.4, cuCtxCreate takes more.
  const std::map<std::string, void*> known{
      {"cuDeviceGet", reinterpret_cast<void*>(GetDevice)},
      {"cuDevicePrimaryCtxGetState", reinterpret_cast<void*>(GetPrimaryState)},
      {"cuCtxCreate", version < 11040 ? reinterpret_cast<void*>(CreateContext) : nullptr},
      {"cuCtxDestroy", reinterpret_cast<void*>(DestroyContext)}};
  return Api([&] { return Give(function, known.contains(name) ? known.at(name) : nullptr); });
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorIllegalAddress: return "an illegal memory access was encountered";
    case cudaErrorLaunchOutOfResources: return "too many resources requested for launch";
    case cudaErrorInvalidConfiguration: return "invalid configuration argument";
    case cudaErrorInvalidValue: return "invalid argument";
    case cudaErrorNoKernelImageForDevice: return "no kernel image is available for execution on the device";
    default: return "another error";
  }
}

cudaError_t cudaGetDeviceCount(int* count) {
  return Api([&] { return Give(count, emulator::settings().gpus); });
}

cudaError_t cudaGetDevice(int* device) {
  return Api([&] { return Give(device, CurrentGpu()); });
}

cudaError_t cudaSetDevice(int device) {
  return Api([&] {
    if (device < 0 || device >= emulator::settings().gpus) return cudaErrorInvalidDevice;
    TheMachine().contexts.insert(device);
    return Give(&CurrentGpu(), device);
  });
}

// Each GPU is of compute capability 7.5.
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  return Api([&] {
    if (attribute == cudaDevAttrComputeCapabilityMajor) return Give(value, 7);
    return attribute == cudaDevAttrComputeCapabilityMinor ? Give(value, 5) : cudaErrorInvalidValue;
  });
}

cudaError_t cudaMalloc(void** block, size_t bytes) {
  return Api([&] {
    if (emulator::Violated()) return cudaErrorIllegalAddress;
    ++emulator::counters().allocations;
    void* allocated = TheMachine().memory.Allocate(bytes, CurrentGpu());
    return allocated != nullptr ? Give(block, allocated) : cudaErrorMemoryAllocation;
  });
}

// The real one may wait for the device, but does not promise to.
cudaError_t cudaFree(void* block) {
  return Api([&] {
    for (const CUstream_st* stream : Streams()) {
      if (TheMachine().memory.Holds(block, 0, stream->gpu) &&
          (!stream->queued.empty() || stream->capture.has_value())) {
        emulator::Violate("cudaFree of a block that queued work may use");
      }
    }
    return TheMachine().memory.Free(block) ? cudaSuccess : cudaErrorInvalidValue;
  });
}

cudaError_t cudaHostAlloc(void** block, size_t bytes, unsigned) {
  return Api([&] { return Give(block, TheMachine().pinned.emplace(new char[bytes], bytes).first->first); });
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned flags) {
  return Api([&] { return flags == 0 && IsPinned(on_host, 1) ? Give(on_device, on_host) : cudaErrorInvalidValue; });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return Api([&] { return Give(stream, Streams().emplace_back(new CUstream_st{CurrentGpu()})); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return Api([&] { return emulator::WaitFor(OrDefault(stream), OrDefault(stream)->total); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  const std::lock_guard lock(TheMachine().mutex);
  return stream->held_up ? cudaErrorNotReady : cudaStreamSynchronize(stream);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  if (event->stream == nullptr) return cudaSuccess;
  return Api(
      [&] { return emulator::Enqueue(stream, [until = *event] { emulator::WaitFor(until.stream, until.total); }); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return Api([&] {
    if (stream->held_up) emulator::Violate("a stream was destroyed while a collective on it waited");
    std::erase(Streams(), stream);
    delete stream;
    return cudaSuccess;
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return Api([&] { return Give(event, new CUevent_st); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Api([&] { return Give(event, CUevent_st{stream, stream->total}); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return Api([&] { return event->stream != nullptr ? emulator::WaitFor(event->stream, event->total) : cudaSuccess; });
}

// The real one takes pageable memory too, but then it may wait, which Spool must never leave to chance.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return Api([&] {
    const bool up = kind == cudaMemcpyHostToDevice && IsPinned(from, bytes) && IsOnDevice(to, bytes);
    const bool down = kind == cudaMemcpyDeviceToHost && IsOnDevice(from, bytes) && IsPinned(to, bytes);
    const bool across = kind == cudaMemcpyDeviceToDevice && IsOnDevice(from, bytes) && IsOnDevice(to, bytes);
    return up || down || across ? emulator::Enqueue(stream, [=] { std::memcpy(Behind(to), Behind(from), bytes); })
                                : cudaErrorInvalidValue;
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return Api([&] {
    if (!IsOnDevice(to, bytes)) return cudaErrorInvalidValue;
    return emulator::Enqueue(stream, [=] { std::memset(Behind(to), value, bytes); });
  });
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                             cudaStream_t stream) {
  return Api([&] {
    const auto* entry = static_cast<const emulator::KernelEntry*>(function);
    const uint64_t threads = uint64_t{block.x} * block.y * block.z;
    if (std::min({grid.x, grid.y, grid.z}) == 0 || grid.x > INT32_MAX || std::max(grid.y, grid.z) > 65'535 ||
        threads == 0 || threads > 1024 || block.z > 64) {
      return cudaErrorInvalidConfiguration;
    }
    if (shared_bytes > 48 << 10 || entry->param_bytes > 32'764) return cudaErrorInvalidValue;
    if (!emulator::settings().has_kernel_images) return cudaErrorNoKernelImageForDevice;
    int& countdown = emulator::settings().launches_until_failure;
    if (countdown >= 0 && countdown-- == 0) return cudaErrorLaunchOutOfResources;

    ++emulator::counters().launches;
    // Any word of the parameters may be an address.
    std::vector<const void*> given((entry->param_bytes + sizeof(void*) - 1) / sizeof(void*));
    std::memcpy(given.data(), arguments[0], entry->param_bytes);
    std::vector<const void*> params = given;
    for (const void*& word : params) word = Behind(word);
    std::erase_if(given, [](const void* word) { return Behind(word) == word; });
    const emulator::Work work{emulator::Work::Kind::kKernel, entry->name, entry->traffic(entry, arguments[0])};
    return emulator::Enqueue(OrDefault(stream), work, [=, params = std::move(params), addresses = std::move(given)] {
      RunGrid(*entry, params.data(), {grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, shared_bytes);
      for (const void* address : addresses) TheMachine().memory.CheckGuards(address);
    });
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return Api([&] {
    // In the other modes, cudaMalloc would be refused.
    if (stream->capture.has_value() || mode != cudaStreamCaptureModeRelaxed) return cudaErrorIllegalState;
    ++emulator::counters().captures;
    stream->capture.emplace();
    return cudaSuccess;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return Api([&] {
    const std::optional<CUgraph_st> captured = std::exchange(stream->capture, std::nullopt);
    *graph = nullptr;
    if (!captured.has_value()) return cudaErrorIllegalState;
    if (std::exchange(stream->capture_spoilt, false)) return cudaErrorStreamCaptureInvalidated;
    return Give(graph, new CUgraph_st(*captured));
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* runnable, cudaGraph_t graph, unsigned long long) {
  return Api([&] { return Give(runnable, new CUgraphExec_st{std::make_shared<const CUgraph_st>(*graph)}); });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream) {
  return Api([&] {
    if (stream->capture.has_value()) return cudaErrorStreamCaptureUnsupported;
    ++emulator::counters().graph_launches;
    return emulator::Enqueue(stream, [graph = runnable->graph] {
      for (const std::function<void()>& work : graph->work) work();
    });
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t runnable) {
  delete runnable;
  return cudaSuccess;
}
// NOLINTEND(readability-identifier-naming)
