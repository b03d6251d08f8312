#include <spool/abstract/error.h>
#include <spool/abstract/placement.h>
#include <spool/backends/cuda/cuda_context.h>
#include <spool/backends/cuda/gpu.h>
#include <spool/backends/cuda/libraries/shared_library.h>
#include <spool/backends/cuda/runtime_status.h>
#include <spool/base/message.h>
#include <spool/devices/collectives.h>
#include <spool/devices/nccl.h>
#include <spool/devices/ranks/connection.h>
#include <spool/devices/registry.h>
#include <spool/ops/create.h>

#include <cstring>
#include <nccl.h>
#include <optional>
#include <thread>

// Calls a function of NCCL, and gives a status that names it.
#define SPOOL_NCCL(function, ...) Nccl().StatusOf(#function, Nccl().function(__VA_ARGS__))

namespace spool {
namespace {

namespace cuda = internal::cuda;

struct NcclLibrary {
  // Its communicators do not block, so a call that is still in progress has not failed.
  absl::Status StatusOf(const char* function, ncclResult_t result) const {
    if (result == ncclSuccess || result == ncclInProgress) return absl::OkStatus();
    return absl::UnavailableError(internal::Text(function, " failed: ", ncclGetErrorString(result)));
  }

  cuda::SharedLibrary library{internal::Text("libnccl.so.", NCCL_MAJOR)};
  SPOOL_FUNCTION(ncclGetErrorString);
  SPOOL_FUNCTION(ncclGetUniqueId);
  SPOOL_FUNCTION(ncclCommInitRankConfig);
  SPOOL_FUNCTION(ncclCommGetAsyncError);
  SPOOL_FUNCTION(ncclCommAbort);
  SPOOL_FUNCTION(ncclCommFinalize);
  SPOOL_FUNCTION(ncclCommDestroy);
  SPOOL_FUNCTION(ncclAllReduce);
  SPOOL_FUNCTION(ncclBroadcast);
  SPOOL_FUNCTION(ncclAllGather);
  SPOOL_FUNCTION(ncclReduceScatter);
};

const NcclLibrary& Nccl() {
  static const auto* const library = new NcclLibrary;
  return *library;
}

// Sums go by value, and the rest by their bits.
ncclDataType_t NcclTypeFor(DType dtype) {
  if (dtype == DType::kF32) return ncclFloat32;
  if (dtype == DType::kF64) return ncclFloat64;
  if (SizeOf(dtype) == 1) return ncclUint8;
  if (SizeOf(dtype) == 2) return ncclFloat16;
  return SizeOf(dtype) == 4 ? ncclInt32 : ncclInt64;
}

// It has a stream of its own, so that the GPU goes on with the backward pass meanwhile.
class NcclCarrier final : public internal::Carrier {
 public:
  explicit NcclCarrier(cuda::Gpu& gpu) : gpu_(gpu) {}

  ~NcclCarrier() override {
    const cuda::CurrentGpuScope current(gpu_.ordinal(), /*choose=*/stream_ != nullptr);
    if (group_ != nullptr && idle_ && Finalise())
      SPOOL_NCCL(ncclCommDestroy, std::exchange(group_, nullptr)).IgnoreError();
    GiveUp();
    if (ready_ != nullptr) SPOOL_CUDA(cudaEventDestroy, ready_).IgnoreError();
    if (stream_ != nullptr) SPOOL_CUDA(cudaStreamDestroy, stream_).IgnoreError();
  }

  // Poll then says when all the ranks have joined.
  absl::Status Join(const ncclUniqueId& id, int rank, int size) {
    const cuda::Gpu::Lock lock(gpu_);
    SPOOL_RETURN_IF_ERROR(gpu_.Start());
    SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaStreamCreateWithFlags, &stream_, cudaStreamNonBlocking));
    SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaEventCreateWithFlags, &ready_, cudaEventDisableTiming));
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    return SPOOL_NCCL(ncclCommInitRankConfig, &group_, size, id, rank, &config);
  }

  absl::Status Start(const internal::Exchange& exchange) override {
    const cuda::Gpu::Lock lock(gpu_);
    exchange_ = exchange;
    idle_ = false;
    SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaEventRecord, ready_, gpu_.stream()));
    SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaStreamWaitEvent, stream_, ready_, 0));
    void* in = internal::ArrayOf(exchange.input).data();
    void* out = internal::ArrayOf(exchange.output).data();
    const size_t count = std::min(exchange.input.size(), exchange.output.size());
    const ncclDataType_t type = NcclTypeFor(exchange.input.dtype());
    switch (exchange.pattern) {
      using enum internal::Exchange::Pattern;
      case kAllReduce: return SPOOL_NCCL(ncclAllReduce, in, out, count, type, ncclSum, group_, stream_);
      case kBroadcast: return SPOOL_NCCL(ncclBroadcast, in, out, count, type, exchange.root, group_, stream_);
      case kAllGather: return SPOOL_NCCL(ncclAllGather, in, out, count, type, group_, stream_);
      case kReduceScatter: break;
    }
    return SPOOL_NCCL(ncclReduceScatter, in, out, count, type, ncclSum, group_, stream_);
  }

  absl::StatusOr<bool> Poll() override {
    absl::StatusOr<bool> finished = HasFinished();
    idle_ = finished.value_or(false);
    if (idle_) exchange_.reset();
    if (!finished.value_or(true)) std::this_thread::sleep_for(std::chrono::microseconds(20));
    return finished;
  }

  // A kernel that waits for a lost rank would otherwise spin for ever, and hold up every later cudaFree.
  void GiveUp() override {
    if (group_ != nullptr) SPOOL_NCCL(ncclCommAbort, std::exchange(group_, nullptr)).IgnoreError();
  }

 private:
  // Lets the other ranks have all that this one has sent. An abort could cut that off.
  bool Finalise() {
    constexpr std::chrono::seconds kPatience(10);
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    absl::StatusOr<bool> finished = false;
    if (!SPOOL_NCCL(ncclCommFinalize, group_).ok()) return false;
    while (!finished.value_or(true) && std::chrono::steady_clock::now() < deadline) finished = Poll();
    return finished.value_or(false);
  }

  absl::StatusOr<bool> HasFinished() const {
    ncclResult_t state = ncclSuccess;
    SPOOL_RETURN_IF_ERROR(SPOOL_NCCL(ncclCommGetAsyncError, group_, &state));
    SPOOL_RETURN_IF_ERROR(Nccl().StatusOf("NCCL", state));
    // Until then, the work is not even on the stream.
    if (state == ncclInProgress) return false;
    // The GPU's lock may be held by a cudaFree, which waits for the very kernel that this is watching.
    const cuda::CurrentGpuScope current(gpu_.ordinal());
    const cudaError_t progress = cudaStreamQuery(stream_);
    if (progress == cudaErrorNotReady) return false;
    SPOOL_RETURN_IF_ERROR(cuda::StatusOf("cudaStreamQuery", progress));
    return true;
  }

  cuda::Gpu& gpu_;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t ready_ = nullptr;
  ncclComm_t group_ = nullptr;
  std::optional<internal::Exchange> exchange_;
  // Whether all have joined, and the last exchange is complete.
  bool idle_ = false;
};

absl::Status AttachNccl(const Communicator& ranks, Device gpu) {
  auto* context = dyn_cast<CudaContext>(internal::FindKnownDevice(gpu));
  if (context == nullptr) return internal::Invalid("\"", gpu.name(), "\" is no GPU that EnableCuda has made known");
  if (ranks.ranks() == nullptr) return absl::OkStatus();
  auto* connection = dyn_cast<internal::Connection>(ranks.ranks().get());
  if (connection == nullptr) return internal::Invalid("for a parallel device, pass it as the option `connect`");
  SPOOL_RETURN_IF_ERROR(Nccl().library.status());

  ncclUniqueId id = {};
  if (ranks.rank() == 0) SPOOL_RETURN_IF_ERROR(SPOOL_NCCL(ncclGetUniqueId, &id));
  const absl::Span<uint8_t> bytes(reinterpret_cast<uint8_t*>(&id), sizeof(id));
  const DeviceScope on_host(Device::Cpu());
  SPOOL_RETURN_IF_ERROR(Broadcast(Constant<uint8_t>(bytes), ranks).CopyTo(bytes));

  auto carrier = std::make_unique<NcclCarrier>(context->gpu());
  SPOOL_RETURN_IF_ERROR(carrier->Join(id, ranks.rank(), ranks.size()));
  return connection->Attach(gpu, std::move(carrier));
}

}  // namespace

absl::Status EnableNccl(const Communicator& ranks, Device gpu) {
  const absl::Status attached = AttachNccl(ranks, gpu);
  if (attached.ok()) return attached;
  internal::Abandon(ranks, internal::Prefixed("EnableNccl", attached));
  return ReportError(internal::Prefixed("EnableNccl", attached));
}

}  // namespace spool
