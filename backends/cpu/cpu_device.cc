#include <spool/abstract/tensors/memory_order.h>
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/strided_reader.h>
#include <spool/backends/cpu/worker_pool.h>
#include <spool/base/message.h>
#include <spool/base/platform/floating_point_mode.h>

namespace spool::internal {

CpuDevice::CpuDevice(Device name, Allocator& allocator, int threads, ThreadPool* pool, InstructionSet widest)
    : name_(name),
      allocator_(allocator),
      own_pool_(pool != nullptr ? nullptr : std::make_unique<WorkerPool>(threads)),
      pool_(pool != nullptr ? pool : own_pool_.get()),
      simd_(BestSimdKernels(widest)) {}

Tensor CpuDevice::Allocate(const TensorSpec& spec, const Dims& strides) const {
  Tensor dense = Allocate(spec);
  if (!dense.defined() || AreDense(spec.shape, strides)) return dense;
  return MakeTensor<CpuHandle>(spec, name_, dense, ArrayOf(dense).data(), strides);
}

Tensor CpuDevice::Copy(const StridedHandle& source, DType dtype) const {
  Tensor copy = Allocate({dtype, source.shape()});
  if (copy.defined()) CopyInto(source, ArrayOf(copy));
  return copy;
}

void CpuDevice::CopyInto(const StridedHandle& source, const StridedHandle& destination) const {
  const DType dtype = IsComplex(destination.dtype()) ? source.dtype() : destination.dtype();
  const auto at = [&](int64_t i) { return static_cast<char*>(destination.data()) + i * SizeOf(dtype); };
  if (source.size() == 0) return;
  if (source.dense() && destination.dense()) {
    return ParallelFor(source.size(), 1, [&](int64_t begin, int64_t end) {
      const char* const first = static_cast<const char*>(source.data()) + begin * SizeOf(source.dtype());
      simd_.Convert(source.dtype(), first, dtype, at(begin), end - begin);
    });
  }
  const Dims strides = destination.dense() ? DenseStrides(source.shape()) : destination.strides();
  if (source.dtype() == dtype)
    return CopyStrided(*this, source.spec(), source.data(), source.strides(), destination.data(), strides);
  const StridedArray in_order(source, source.shape(), OrderOf(source.shape(), strides));
  ParallelFor(source.size(), 1, [&](int64_t begin, int64_t end) {
    StridedReader reader(simd_, in_order);
    for (int64_t position = begin, count = 0; position < end; position += count) {
      count = reader.Reach(position, std::min(kTile, end - position));
      simd_.Convert(source.dtype(), reader.Read(position, count), dtype, at(position), count);
    }
  });
}

void CpuDevice::SpreadOverThreads(int tasks, int64_t count, absl::FunctionRef<void(int, int64_t, int64_t)> body) const {
  const auto boundary = [&](int task) { return count / tasks * task + std::min<int64_t>(task, count % tasks); };
  // Results must not depend on which thread computed them, so each takes the caller's rounding and subnormal modes.
  const FloatingPointMode callers_mode;
  pool_->Run(tasks, [&](int task) {
    const FloatingPointMode own_mode;
    callers_mode.Apply();
    body(task, boundary(task), boundary(task + 1));
    own_mode.Apply();
  });
}

}  // namespace spool::internal
