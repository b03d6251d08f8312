#include <spool/backends/cuda/job.h>
#include <spool/backends/cuda/libraries/libraries.h>
#include <spool/base/platform/process.h>

namespace spool::internal::cuda {
namespace {

using enum CudaLibrary;

// By library, and by the alternatives of a LibraryCall.
constexpr std::array kOpeners = {OpenCublasLt, OpenCudnn, OpenCusolver, OpenCub, OpenCufft};
constexpr std::array kLibraryOfCall = {kCublasLt, kCudnn, kCudnn, kCusolver, kCub, kCub, kCufft};
static_assert(kLibraryOfCall.size() == std::variant_size_v<LibraryCall>);

std::string KeyOf(const LibraryCall& call, absl::Span<const Array> arrays) {
  std::string key(1, static_cast<char>(call.index()));
  const auto add = [&]<class T>(const T& field) {
    key.append(reinterpret_cast<const char*>(&field), std::is_empty_v<T> ? 0 : sizeof(T));
  };
  std::visit(add, call);
  for (const Array& array : arrays) {
    add(std::array<int64_t, 3>{array ? array.rank() : -1, static_cast<int>(array.dtype), AlignmentOf(array)});
    for (int axis = 0; axis < array.rank(); ++axis) add(std::array{array.shape[axis], array.strides[axis]});
  }
  return key;
}

}  // namespace

absl::Status Libraries::Open(Job& job, CudaLibrary library) {
  SPOOL_RETURN_IF_ERROR(job.status());
  std::optional<absl::StatusOr<Adapter>>& adapter = adapters_[static_cast<int>(library)];
  if (!adapter.has_value()) {
    adapter = EnvironmentVariable("SPOOL_CUDA_LIBRARIES") == "0"
                  ? absl::UnavailableError("SPOOL_CUDA_LIBRARIES is 0")
                  : kOpeners[static_cast<int>(library)](job.gpu().stream());
  }
  return adapter->status();
}

std::shared_ptr<const Plan> Libraries::Find(Job& job, const LibraryCall& call, absl::Span<const Array> arrays) {
  // Shapes that keep changing would otherwise leave a plan each.
  constexpr size_t kMaxPlans = 4096;
  const CudaLibrary library = kLibraryOfCall[call.index()];
  if (!Open(job, library).ok()) return nullptr;
  if (plans_.size() >= kMaxPlans && job.gpu().capture() == nullptr) {
    job.Note(SPOOL_CUDA(cudaStreamSynchronize, job.gpu().stream()));
    plans_.clear();
  }
  const auto [entry, is_new] = plans_.try_emplace(KeyOf(call, arrays));
  if (is_new) {
    absl::StatusOr<Plan> plan = (**adapters_[static_cast<int>(library)])(call, arrays);
    if (plan.ok()) entry->second = std::make_shared<const Plan>(*std::move(plan));
  }
  return entry->second;
}

bool Libraries::Run(Job& job, const LibraryCall& call, absl::Span<const Array> arrays) {
  const std::shared_ptr<const Plan> plan = Find(job, call, arrays);
  if (plan == nullptr) return false;
  if (Capture* capture = job.gpu().capture()) capture->plans.insert(plan);
  void* const workspace = plan->workspace_bytes > 0 ? job.Scratch({DType::kU8, plan->workspace_bytes}).data : nullptr;
  if (job.ok()) job.Note(plan->run(arrays, workspace));
  return true;
}

}  // namespace spool::internal::cuda
