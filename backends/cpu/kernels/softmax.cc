// Softmax, LogSoftmax, the loss of a class, and their gradients: shares the rows among threads.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/base/message.h>
#include <spool/ops/array/refusals.h>
#include <spool/ops/attributes.h>

#include <algorithm>

namespace spool::internal {
namespace {

// Calls visit(the SIMD kernels, row, width) for each row of the first input.
template <class Visit>
void ForEachRow(const CpuKernelCall& call, const Visit& visit) {
  const Shape& shape = call.input(0).shape();
  const int64_t width = shape.back();
  WithFloatType(call.output().dtype(), [&]<class T>(T) {
    call.device().ParallelFor(shape.First(shape.size() - 1).Product(), 4 * width + 64, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) visit(call.device().simd().of<T>(), row, width);
    });
  });
}

}  // namespace

absl::Status SoftmaxKernel(const CpuKernelCall& call) {
  const bool log = call.def().id == ops::kLogSoftmaxId;
  ForEachRow(call, [&]<class T>(const FloatKernels<T>& simd, int64_t row, int64_t width) {
    (log ? simd.log_softmax : simd.softmax)(call.in<T>(0) + row * width, width, call.out<T>() + row * width);
  });
  return absl::OkStatus();
}

absl::Status SoftmaxGradKernel(const CpuKernelCall& call) {
  const bool log = call.def().id == ops::kLogSoftmaxGradId;
  ForEachRow(call, [&]<class T>(const FloatKernels<T>& simd, int64_t row, int64_t width) {
    const int64_t start = row * width;
    (log ? simd.log_softmax_grad : simd.softmax_grad)(call.in<T>(0) + start, call.in<T>(1) + start, width,
                                                      call.out<T>() + start);
  });
  return absl::OkStatus();
}

absl::Status ClassLossKernel(const CpuKernelCall& call) {
  const int64_t ignored = call.attr(attr::kIgnoreIndex);
  const int64_t count = call.input(0).shape().back();
  const absl::Span<const int64_t> classes(call.in<int64_t>(1), call.input(1).size());
  for (const int64_t target : classes) {
    if (target == ignored || (target >= 0 && target < count)) continue;
    return BadClass(target, count);
  }
  const bool backward = call.def().id == ops::kClassLossGradId;
  ForEachRow(call, [&]<class T>(const FloatKernels<T>& simd, int64_t row, int64_t width) {
    const T* logits = call.in<T>(0) + row * width;
    if (!backward) {
      call.out<T>()[row] = classes[row] == ignored ? 0 : simd.class_loss(logits, width, classes[row]);
    } else if (const T g = call.in<T>(2)[row]; classes[row] == ignored || g == 0) {
      std::fill_n(call.out<T>() + row * width, width, T{0});
    } else {
      simd.class_loss_grad(logits, width, classes[row], g, call.out<T>() + row * width);
    }
  });
  return absl::OkStatus();
}

}  // namespace spool::internal
