// Adam's step: one pass over each parameter.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/ops/attributes.h>
#include <spool/ops/network/update.h>

namespace spool::internal {

absl::Status AdamKernel(const CpuKernelCall& call) {
  using In = AdamInputs;
  const In in(call.num_inputs());
  for (int i = 0; i < in.num_outputs(); ++i) CopyUnlessInPlace(call, i);
  if (!*call.in<bool>(in.proceed())) return absl::OkStatus();

  AdamCoefficients coefficients{call.attr(attr::kBeta1), call.attr(attr::kBeta2), call.attr(attr::kEps)};
  for (int i = 0; i < in.count(); ++i) {
    int64_t& steps = *call.out<int64_t>(In::state(i, In::kSteps));
    ++steps;
    coefficients.Complete(*call.in<double>(in.learning_rate()), call.in<double>(in.settings(i)),
                          call.attr(attr::kDecoupled), static_cast<double>(steps));
    const StridedHandle& parameter = call.output(In::state(i, In::kParameter));
    WithFloatType(parameter.dtype(), [&]<class T>(T) {
      call.device().ParallelFor(parameter.size(), 4, [&](int64_t begin, int64_t end) {
        const auto from = [&](In::State part) { return call.out<T>(In::state(i, part)) + begin; };
        call.device().simd().of<T>().adam(coefficients, end - begin, call.in<T>(in.gradient(i)) + begin,
                                          from(In::kParameter), from(In::kMean), from(In::kMeanSquare));
      });
    });
  }
  return absl::OkStatus();
}

}  // namespace spool::internal
