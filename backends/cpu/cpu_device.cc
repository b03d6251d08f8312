#include <spool/abstract/convert.h>
#include <spool/abstract/message.h>
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/strided_reader.h>
#include <spool/backends/cpu/worker_pool.h>

#include <cfenv>

namespace spool::internal {

CpuDevice::CpuDevice(Device name, Allocator& allocator, int threads, ThreadPool* pool, InstructionSet widest)
    : name_(name),
      allocator_(allocator),
      own_pool_(pool != nullptr ? nullptr : std::make_unique<WorkerPool>(threads > 0 ? threads : DefaultThreadCount())),
      pool_(pool != nullptr ? pool : own_pool_.get()),
      threads_(std::max(pool_->size(), 1)),
      simd_(BestSimdKernels(widest)) {}

Tensor CpuDevice::Copy(const StridedHandle& source, DType dtype) const {
  Tensor copy = Allocate({dtype, source.shape()});
  if (copy.defined()) CopyInto(source, ArrayOf(copy));
  return copy;
}

Tensor CpuDevice::Dense(const Tensor& tensor) const {
  return ArrayOf(tensor).dense() ? tensor : Copy(ArrayOf(tensor), tensor.dtype());
}

void CpuDevice::CopyInto(const StridedHandle& source, const StridedHandle& destination) const {
  const DType dtype = destination.dtype();
  const auto at = [&](int64_t position) { return static_cast<char*>(destination.data()) + position * SizeOf(dtype); };
  ParallelFor(source.size(), 1, [&](int64_t begin, int64_t end) {
    StridedReader reader(source);
    if (source.dtype() == dtype) return reader.Copy(begin, end - begin, at(begin));
    TileBuffer buffer;
    for (int64_t position = begin; position < end; position += kTile) {
      const int64_t count = std::min(kTile, end - position);
      ConvertElements(source.dtype(), reader.Read(position, count, &buffer), dtype, at(position), count);
    }
  });
}

void CpuDevice::SpreadOverThreads(int tasks, int64_t count, absl::FunctionRef<void(int, int64_t, int64_t)> body) const {
  const auto boundary = [&](int task) { return count / tasks * task + std::min<int64_t>(task, count % tasks); };
  // Results must not depend on which thread computed them, so each takes the caller's rounding and subnormal modes.
  std::fenv_t callers_mode;
  std::fegetenv(&callers_mode);
  pool_->Run(tasks, [&](int task) {
    std::fenv_t own_mode;
    std::fegetenv(&own_mode);
    std::fesetenv(&callers_mode);
    body(task, boundary(task), boundary(task + 1));
    std::fesetenv(&own_mode);
  });
}

}  // namespace spool::internal
