#include <spool/backends/cuda/adapters/cub.h>
#include <spool/backends/cuda/libraries/library_call.h>
#include <spool/backends/cuda/runtime_status.h>

namespace spool::internal::cuda {

absl::StatusOr<Adapter> OpenCub(cudaStream_t stream) {
  return Adapter([=](const LibraryCall& call, absl::Span<const Array> planned) -> absl::StatusOr<Plan> {
    const auto run = [=](absl::Span<const Array> arrays, void* workspace, size_t& bytes) {
      if (const auto* sort = std::get_if<SortCall>(&call)) {
        return SPOOL_CUDA(CubSort, workspace, bytes, arrays[SortCall::kKeys].as<uint64_t>(),
                          arrays[SortCall::kValues].as<int64_t>(), arrays[SortCall::kSortedKeys].as<uint64_t>(),
                          arrays[SortCall::kSortedValues].as<int64_t>(), arrays[0].size(), sort->bits, stream);
      }
      return SPOOL_CUDA(CubScan, workspace, bytes, arrays[ScanCall::kTerms].as<uint64_t>(),
                        arrays[ScanCall::kTotals].as<uint64_t>(), arrays[0].size(), stream);
    };
    size_t needed = 0;
    SPOOL_RETURN_IF_ERROR(run(planned, nullptr, needed));
    return Plan{static_cast<int64_t>(needed) + 1, [=](absl::Span<const Array> arrays, void* workspace) {
                  size_t bytes = needed;
                  return run(arrays, workspace, bytes);
                }};
  });
}

}  // namespace spool::internal::cuda
