// What kernels work with: the memory, the threads and the SIMD code of one CPU context.
#pragma once

#include <spool/abstract/operation.h>
#include <spool/backends/cpu/cpu_handle.h>
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/thread_pool.h>
#include <spool/backends/device/allocator.h>
#include <spool/backends/device/device_context.h>

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <memory>

namespace spool::internal {

class CpuDevice {
 public:
  // Uses `pool` if there is one, and otherwise its own, of `threads`.
  CpuDevice(Device name, Allocator& allocator, int threads, ThreadPool* pool, InstructionSet widest);

  Device name() const { return name_; }
  Allocator& allocator() const { return allocator_; }
  const SimdKernels& simd() const { return simd_; }
  int threads() const { return std::max(pool_->size(), 1); }

  // These give an undefined tensor if memory runs out.
  // A dense tensor whose elements are not yet written.
  Tensor Allocate(const TensorSpec& spec) const {
    const int64_t bytes = spec.shape.Product() * SizeOf(spec.dtype);
    if (bytes <= CpuHandle::kInlineBytes) return MakeTensor<CpuHandle>(spec, name_);
    Buffer buffer = allocator_.Allocate(bytes);
    return buffer.data() != nullptr ? MakeTensor<CpuHandle>(spec, name_, std::move(buffer)) : Tensor();
  }
  // The same with its axes in another order, which these strides give.
  Tensor Allocate(const TensorSpec& spec, const Dims& strides) const;
  // A dense copy of `source`, converted to `dtype`.
  Tensor Copy(const StridedHandle& source, DType dtype) const;

  // Writes the elements of `source`, converted, to `destination`, which has no gaps. If its shape is another, it is
  // dense, and has as many. A complex one takes complex elements of its own dtype, or pairs of their parts.
  void CopyInto(const StridedHandle& source, const StridedHandle& destination) const;

  // Into how many tasks to split `count` items, each of which takes about as long as adding `cost` pairs of floats.
  int TasksFor(int64_t count, int64_t cost) const {
    const double worthwhile = static_cast<double>(count) * static_cast<double>(cost) / kMinCostOfATask;
    if (worthwhile < 2) return 1;
    return static_cast<int>(std::min({worthwhile, static_cast<double>(count), 1.0 * threads()}));
  }

  // Calls body(task, begin, end) for `tasks` ranges that together cover 0 to `count`.
  template <class Body>
  void Spread(int tasks, int64_t count, const Body& body) const {
    if (tasks == 1) return body(0, 0, count);
    SpreadOverThreads(tasks, count, body);
  }

  // Calls body(begin, end) likewise, on as many threads as the work is worth.
  template <class Body>
  void ParallelFor(int64_t count, int64_t cost, const Body& body) const {
    Spread(TasksFor(count, cost), count, [&](int, int64_t begin, int64_t end) { body(begin, end); });
  }

 private:
  static constexpr double kMinCostOfATask = 50'000;

  void SpreadOverThreads(int tasks, int64_t count, absl::FunctionRef<void(int, int64_t, int64_t)> body) const;

  Device name_;
  Allocator& allocator_;
  std::unique_ptr<ThreadPool> own_pool_;
  ThreadPool* pool_;
  SimdKernels simd_;
};

// Scratch space for each of several tasks, in one block.
template <class T>
class Scratch {
 public:
  Scratch(const CpuDevice& device, int tasks, int64_t count)
      : stride_((count + 15) / 16 * 16),
        buffer_(count < INT64_MAX / 16 / tasks ? device.allocator().Allocate(tasks * stride_ * int64_t{sizeof(T)})
                                               : Buffer()) {}

  absl::Status status() const {
    return buffer_.data() != nullptr ? absl::OkStatus()
                                     : absl::ResourceExhaustedError("out of memory for scratch space");
  }
  T* operator[](int64_t task) const { return static_cast<T*>(buffer_.data()) + task * stride_; }

 private:
  int64_t stride_;
  Buffer buffer_;
};

}  // namespace spool::internal
