// Job: the work that one op queues on a GPU.
#pragma once

#include <spool/abstract/op_def.h>
#include <spool/backends/cuda/array.h>
#include <spool/backends/cuda/gpu.h>
#include <spool/backends/cuda/kernels/batches.h>
#include <spool/backends/cuda/layout.h>
#include <spool/base/pool.h>

#include <algorithm>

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

  // A bool that holds if none of the job's pending checks has failed, or in a recording, none of its checks so far. It
  // has those checks itself.
  Tensor AllClear();
  // Finds that out, as GuardParams says.
  void Guard(bool* clear, Fault* held_back);

  // Dense and unwritten. The tensor is undefined after an error, and the scratch space lasts as long as the job.
  Tensor Allocate(const TensorSpec& spec);
  Array Scratch(const TensorSpec& spec);
  // The same with other strides, which must keep the elements apart.
  Tensor Allocate(const TensorSpec& spec, const Dims& strides);
  Array Scratch(const TensorSpec& spec, const Dims& strides);
  // Whether the holder of `tensor` may write over it, in place of allocating that.
  static bool IsSpare(const Tensor& tensor, const TensorSpec& spec, const Dims& strides);

  struct Grid {
    int64_t blocks;
    int threads;
    int shared_bytes = 0;
  };
  // For kernels in which a thread works on an element, a thread on a pack, and a block on a row.
  static Grid Threads(int64_t count);
  static Grid Packs(int64_t count) { return Threads((count + kPack - 1) / kPack); }
  static Grid Blocks(int64_t count, int64_t width, int most_threads = kBlock);
  template <class Params>
  void Launch(Kernel<Params> kernel, const Grid& grid, const std::type_identity_t<Params>& params) {
    static_assert(sizeof(Params) <= 4096, "not every driver passes more to a kernel");
    LaunchEntry(kernel.entry, grid, &params);
  }
  // Fills `batch` with as many of the entries as it holds, and calls queue(its grid), until none is left.
  template <class Batch, class Chunks, class Queue>
  static void InBatches(Batch& batch, absl::Span<const typename Batch::Entry> entries, int threads,
                        const Chunks& chunks_of, const Queue& queue) {
    for (; !entries.empty(); entries.remove_prefix(batch.count)) {
      batch.count = static_cast<int>(std::min<size_t>(entries.size(), Batch::kMaxEntries));
      int64_t chunks = 0;
      for (int i = 0; i < batch.count; ++i) {
        batch.entries[i] = entries[i];
        batch.ends[i] = chunks += chunks_of(entries[i]);
      }
      queue(Grid{chunks, threads});
    }
  }
  void LaunchEntry(const void* entry, const Grid& grid, const void* params);

  // Runs an op of MapParams. The inputs broadcast to the output. If that is complex, the op works on its parts.
  void Map(int op, absl::Span<const Array> inputs, const Array& output, bool chained = false);
  void Map(const OpDef& op, absl::Span<const Array> inputs, const Array& output, bool chained = false);
  // Converts and broadcasts.
  void Copy(const Array& from, const Array& to);
  // The same for many, in few launches where their shapes are equal and neither has gaps.
  void CopyAll(absl::Span<const std::pair<Array, Array>> copies);
  // Copies blocks of bytes. `clear` may be null.
  void MoveAll(absl::Span<const MoveParams::Entry> entries, const bool* clear = nullptr);
  void Zero(const Array& array) { Copy(Array(0, array.dtype), array); }
  // The array itself if it is dense and of that dtype, or else a copy in scratch space.
  Array Dense(const Array& array, DType dtype);
  Array Dense(const Array& array) { return Dense(array, array.dtype); }
  // The same for another order in memory.
  Array InOrder(const Array& array, const Axes& order);
  // A dense tensor with the same elements.
  Tensor Clone(const Array& array);

 private:
  Buffer NewBuffer(const TensorSpec& spec, const Dims& strides);

  Gpu& gpu_;
  Gpu::Lock lock_;
  absl::Status status_;
  PendingChecks pending_checks_;
  PooledVector<Buffer> scratch_;
};

}  // namespace spool::internal::cuda
