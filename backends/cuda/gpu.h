// Gpu: the stream and the memory of one GPU, and the lock under which they are used.
#pragma once

#include <spool/abstract/device.h>
#include <spool/backends/cuda/checks.h>
#include <spool/backends/cuda/driver.h>
#include <spool/backends/cuda/libraries/blas.h>
#include <spool/backends/cuda/libraries/libraries.h>
#include <spool/backends/cuda/runtime_status.h>
#include <spool/backends/cuda/staging.h>
#include <spool/backends/cuda/uploader.h>
#include <spool/backends/device/allocator.h>

#include <memory>
#include <mutex>
#include <set>
#include <vector>

namespace spool::internal::cuda {

// While there is one, work goes into a CUDA graph, and does not run.
struct Capture {
  // For blocks that stay the graph's own.
  Allocator* pool;
  // All the graph's kernels report here.
  Fault* fault;
  std::vector<Site> sites = {};
  std::set<std::shared_ptr<const Plan>> plans = {};
};

// Everything but device() and NewMemorySource needs the lock.
class Gpu {
 public:
  // It can be taken again by the thread that has it. It also makes this GPU that thread's current one for a while.
  class Lock {
   public:
    explicit Lock(Gpu& gpu);

   private:
    std::lock_guard<std::recursive_mutex> held_;
    CurrentGpuScope current_;
  };

  explicit Gpu(int ordinal) : ordinal_(ordinal), device_(Text("cuda:", ordinal)) {}

  int ordinal() const { return ordinal_; }
  Device device() const { return device_; }
  std::unique_ptr<MemorySource> NewMemorySource();
  void set_allocator(Allocator& allocator) { allocator_ = &allocator; }

  // Creates what the first op needs. After a failure it can be tried again.
  absl::Status Start();

  cudaStream_t stream() const { return stream_; }
  Allocator& allocator() const { return *allocator_; }
  Blas& blas() { return blas_; }
  Libraries& libraries() { return libraries_; }
  Checks& checks() { return checks_; }

  // The first returns once it has taken the bytes, and the second once it has written them.
  absl::Status Upload(void* to, const void* from, int64_t bytes);
  absl::Status Download(void* to, const void* from, int64_t bytes);
  // Waits for all the work so far, and settles its checks.
  absl::Status Wait();
  // How often those three were called. A CUDA graph cannot replay what they do.
  int64_t host_visits() const { return host_visits_; }

  Capture* capture() const { return capture_; }
  void set_capture(Capture* capture) { capture_ = capture; }

  // Gives the driver the blocks that the allocator has let go of.
  void FreeRetired();
  // The same for the buffers of uploads. Gives whether there were any.
  bool FreeLandings() { return capture_ == nullptr && uploader_.Release(stream_); }
  // Why the driver last gave no block, unless that was for lack of memory.
  absl::Status TakeMemoryFailure() { return std::exchange(memory_failure_, {}); }

 private:
  class Memory;

  absl::Status VisitHost();

  int ordinal_;
  Device device_;
  std::recursive_mutex mutex_;
  cudaStream_t stream_ = nullptr;
  bool started_ = false;
  Allocator* allocator_ = nullptr;
  Blas blas_;
  Libraries libraries_;
  Checks checks_;
  Staging staging_;
  Uploader uploader_;
  absl::Status memory_failure_;
  Capture* capture_ = nullptr;
  int64_t host_visits_ = 0;

  // A block can be let go of on any thread, and while queued work still uses it.
  std::mutex retiring_;
  std::vector<void*> retired_;
};

}  // namespace spool::internal::cuda
