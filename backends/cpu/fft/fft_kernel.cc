// The kernel of the Fourier transform, which spreads its lines over the threads.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/fft/plan.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>
#include <spool/ops/fft/fft_op.h>

#include <new>

namespace spool::internal {
namespace {

template <class T>
absl::Status TransformLines(const CpuKernelCall& call) try {
  const CpuDevice& device = call.device();
  const int64_t n = call.attr(attr::kLength);
  const bool real = call.attr(attr::kRealSignal);
  const bool inverse = call.attr(attr::kInverse);
  const int64_t lines = (inverse ? call.output() : call.input(0)).size() / (real ? n : 2 * n);
  const bool batched = 2 * lines >= device.simd().of<T>().lanes;
  const auto plan =
      FftPlan<T>::For(device.simd(), {n, real, inverse && real && n % 2 != 0, batched, device.simd().set});

  const int64_t groups = (lines + plan->lines() - 1) / plan->lines();
  const int tasks = device.TasksFor(groups, 8 * n * plan->lines());
  const Scratch<T> scratch(device, tasks, plan->scratch());
  SPOOL_RETURN_IF_ERROR(scratch.status());
  const auto scale = static_cast<T>(call.attr(attr::kScale));
  device.Spread(tasks, groups, [&](int task, int64_t begin, int64_t end) {
    for (int64_t line = begin * plan->lines(); line < end * plan->lines(); line += plan->lines()) {
      plan->Run(call.in<T>(0) + call.input(0).size() / lines * line,
                call.out<T>() + call.output().size() / lines * line, std::min(plan->lines(), lines - line), inverse,
                scale, scratch[task]);
    }
  });
  return absl::OkStatus();
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("out of memory for its tables");
}

}  // namespace

constinit const CpuKernel kFftKernel{.run = [](const CpuKernelCall& call) {
  return WithFloatType(call.input(0).dtype(), [&]<class T>(T) { return TransformLines<T>(call); });
}};

}  // namespace spool::internal
