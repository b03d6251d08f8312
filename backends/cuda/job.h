// Job: the work that one op queues on a GPU.
#pragma once

#include <spool/abstract/op_def.h>
#include <spool/backends/cuda/array.h>
#include <spool/backends/cuda/gpu.h>
#include <spool/backends/cuda/kernels/kernel.h>
#include <spool/base/pool.h>

#include <initializer_list>

namespace spool::internal::cuda {

// Holds the GPU's lock, and keeps the first error. After one it queues nothing, so its user checks only at the end.
class Job {
 public:
  explicit Job(Gpu& gpu);

  Gpu& gpu() const { return gpu_; }
  const absl::Status& status() const { return status_; }
  bool ok() const { return status_.ok(); }
  void Note(const absl::Status& status) { status_.Update(status); }

  // Takes on the pending checks of an input. If it is known to have failed, gives its error, and otherwise an undefined
  // tensor.
  Tensor DependOn(const Tensor& input);
  // The same for all the inputs of `op`.
  Tensor DependOn(const AbstractOperation& op);
  const PendingChecks& pending_checks() const { return pending_checks_; }
  // For a kernel that may refuse a value. A job can have one, and its pending checks then include it.
  Check NewCheck(Site site);
  Check NewCheck(Sites sites);
  // The same value, with the job's pending checks.
  Tensor WithPendingChecks(const Tensor& tensor) const;

  // A bool that holds if none of the job's pending checks has failed. It has those checks itself.
  Tensor AllClear();

  // Dense and unwritten. The tensor is undefined after an error, and the scratch space lasts as long as the job.
  Tensor Allocate(const TensorSpec& spec);
  Array Scratch(const TensorSpec& spec);

  struct Grid {
    int64_t blocks;
    int threads;
    // Its second axis.
    int rows = 1;
  };
  // For kernels in which each thread works on its own, and in which a block works on a row.
  static Grid Threads(int64_t count, int rows = 1);
  static Grid Blocks(int64_t count, int64_t width);
  template <class Params>
  void Launch(Kernel<Params> kernel, const Grid& grid, const std::type_identity_t<Params>& params) {
    LaunchEntry(kernel.entry, grid, &params);
  }
  void LaunchEntry(const void* entry, const Grid& grid, const void* params);

  // Runs an op of MapParams. The inputs broadcast to the output.
  void Map(int op, absl::Span<const Array> inputs, const Array& output);
  void Map(const OpDef& op, absl::Span<const Array> inputs, const Array& output);
  // Converts and broadcasts.
  void Copy(const Array& from, const Array& to);
  void Zero(const Array& array) { Copy(Array(0, array.dtype), array); }
  // The array itself if it is dense and of that dtype, or else a copy in scratch space.
  Array Dense(const Array& array, DType dtype);
  Array Dense(const Array& array) { return Dense(array, array.dtype); }
  // A dense tensor with the same elements.
  Tensor Clone(const Array& array);

 private:
  Buffer NewBuffer(const TensorSpec& spec);

  Gpu& gpu_;
  Gpu::Lock lock_;
  absl::Status status_;
  PendingChecks pending_checks_;
  PooledVector<Buffer> scratch_;
};

}  // namespace spool::internal::cuda
