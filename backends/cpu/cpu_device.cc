#include <spool/abstract/tensors/convert.h>
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernels/matrices.h>
#include <spool/backends/cpu/strided_reader.h>
#include <spool/backends/cpu/worker_pool.h>
#include <spool/base/message.h>

#include <cfenv>

namespace spool::internal {

namespace {

// Whether the last two axes are stored by columns, and are long enough for tiles.
bool IsTransposed(const StridedHandle& array) {
  const int rank = array.shape().size();
  return !array.dense() && rank >= 2 && array.strides()[rank - 2] == 1 && array.strides().back() > 1 &&
         std::min(array.shape()[rank - 2], array.shape().back()) >= 4;
}

template <class T>
void CopyTransposed(const CpuDevice& device, const StridedHandle& source, void* destination) {
  constexpr int64_t kSide = 64;
  const Matrices matrices(source);
  const int64_t bands = (matrices.rows + kSide - 1) / kSide;
  device.ParallelFor(matrices.count * bands, kSide * matrices.columns, [&](int64_t begin, int64_t end) {
    for (int64_t job = begin; job < end; ++job) {
      const MatrixView<T> from = matrices.At<T>(job / bands);
      const int64_t row = job % bands * kSide;
      T* const to = static_cast<T*>(destination) + (job / bands * matrices.rows + row) * matrices.columns;
      for (int64_t column = 0; column < matrices.columns; column += kSide) {
        device.simd().of<T>().transpose({from.At(row, column), from.column_stride,
                                         std::min(kSide, matrices.columns - column),
                                         std::min(kSide, matrices.rows - row), to + column, matrices.columns});
      }
    }
  });
}

}  // namespace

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
  if (source.dtype() == dtype && SizeOf(dtype) >= 4 && IsTransposed(source)) {
    return (SizeOf(dtype) == 4 ? CopyTransposed<float> : CopyTransposed<double>)(*this, source, destination.data());
  }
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
