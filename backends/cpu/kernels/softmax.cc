// Softmax and LogSoftmax: shares the rows among threads.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>

namespace spool::internal {

absl::Status SoftmaxKernel(const CpuKernelCall& call) {
  const int64_t width = call.output().shape().back();
  WithFloatType(call.output().dtype(), [&]<class T>(T) {
    const FloatKernels<T>& simd = call.device().simd().of<T>();
    const auto normalise = call.def().id == ops::kSoftmaxId ? simd.softmax : simd.log_softmax;
    call.device().ParallelFor(call.output().size() / width, 4 * width + 64, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        normalise(call.in<T>(0) + row * width, width, call.out<T>() + row * width);
      }
    });
  });
  return absl::OkStatus();
}

}  // namespace spool::internal
