// Recording: a GPU's work as a CUDA graph, with the memory that it uses.
#pragma once

#include <spool/backends/cuda/job.h>

#include <optional>
#include <vector>

namespace spool::internal::cuda {

// Null unless the tensor is dense and in the GPU's memory.
const void* AddressOf(const Tensor& tensor);

// A graph holds addresses. An input that stays where it is, as a weight does, is read there. Any other is copied in
// before each run, and the results are copied out, so that those of earlier runs stay valid.
class Recording {
 public:
  // Queues the work, and gives its results.
  using Work = absl::FunctionRef<TensorList(Job& job, absl::Span<Tensor> inputs)>;

  // Null if it cannot be recorded, or if memory is too short. `moves` says which inputs are copied in.
  static std::unique_ptr<Recording> Of(Gpu& gpu, Work work, absl::Span<const Tensor> inputs,
                                       const std::vector<bool>& moves);

  explicit Recording(Gpu& gpu);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  // Job::AllClear in the work does not hold if one of the job's pending checks has failed.
  void Replay(Job& job, absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const;

 private:
  bool Record(absl::FunctionRef<bool()> queue);
  bool Queue(Work work, absl::Span<const Tensor> given, const std::vector<bool>& moves);
  Fault* fault() const { return static_cast<Fault*>(fault_->data()); }

  Gpu& gpu_;
  std::unique_ptr<Allocator, Releaser> pool_;
  std::optional<Buffer> fault_;
  Sites sites_;
  std::vector<std::shared_ptr<const Plan>> plans_;
  // Undefined for an input that is read where it lies.
  std::vector<Tensor> staged_;
  std::vector<Array> results_;
  cudaGraphExec_t graph_ = nullptr;
  // Whether the last run may have left its fault set.
  mutable bool cut_short_ = false;
};

}  // namespace spool::internal::cuda
