// Kernels that look for bad elements.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/layout.h>
#include <spool/backends/cpu/strided_reader.h>
#include <spool/ops/array/refusals.h>
#include <spool/ops/attributes.h>

#include <algorithm>
#include <atomic>

namespace spool::internal {
namespace {

template <class T>
bool HasOnlyFiniteElements(const CpuDevice& device, const StridedHandle& x) {
  if (x.dense() && device.TasksFor(x.size(), 1) == 1)
    return device.simd().of<T>().all_finite(static_cast<const T*>(x.data()), x.size());
  // The order does not matter, so the elements are read as they lie, and those of a broadcast only once.
  Shape shape = x.shape();
  const Dims strides = x.strides();
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (strides[axis] == 0) shape[axis] = std::min<int64_t>(shape[axis], 1);
  }
  const Axes order = OrderOf(shape, strides);
  const StridedArray array(x.data(), x.dtype(), shape.Permuted(order), strides.Permuted(order));
  std::atomic<bool> finite = true;
  device.ParallelFor(shape.Product(), 1, [&](int64_t begin, int64_t end) {
    StridedReader reader(device.simd(), array);
    const int64_t piece = reader.dense() != nullptr ? end - begin : kTile;
    for (int64_t first = begin; first < end; first += piece) {
      const int64_t count = std::min(piece, end - first);
      if (!device.simd().of<T>().all_finite(static_cast<const T*>(reader.Read(first, count)), count)) finite = false;
    }
  });
  return finite;
}

}  // namespace

absl::Status CheckDivisorKernel(const CpuKernelCall& call) {
  const bool has_zero = WithArithmeticType(call.output().dtype(), [&]<class T>(T zero) {
    return std::count(call.in<T>(0), call.in<T>(0) + call.output().size(), zero) > 0;
  });
  return has_zero ? DivisionByZero() : CastKernel(call);
}

absl::Status CheckRangeKernel(const CpuKernelCall& call) {
  const int64_t low = call.attr(attr::kLow);
  const int64_t high = call.attr(attr::kHigh);
  for (const int64_t value : absl::MakeSpan(call.in<int64_t>(0), call.output().size())) {
    if (value < low || value > high) return NotInRange(call.attr(attr::kSubject), value, low, high);
  }
  return CastKernel(call);
}

absl::Status AssertKernel(const CpuKernelCall& call) {
  const int64_t count = call.output().size();
  if (std::count(call.in<bool>(0), call.in<bool>(0) + count, false) > 0) {
    return AssertionFailure(call.attr(attr::kMessage), call.attr(attr::kUnanimous));
  }
  std::fill_n(call.out<bool>(), count, true);
  return absl::OkStatus();
}

absl::Status AllFiniteKernel(const CpuKernelCall& call) {
  bool finite = true;
  for (int i = 0; i < call.num_inputs() && finite; ++i) {
    const StridedHandle& x = call.input(i);
    finite = WithFloatType(x.dtype(), [&]<class T>(T) { return HasOnlyFiniteElements<T>(call.device(), x); });
  }
  *call.out<bool>() = finite;
  return absl::OkStatus();
}

}  // namespace spool::internal
