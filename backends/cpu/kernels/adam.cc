// Adam's step: one pass over each parameter.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/ops/attributes.h>
#include <spool/ops/network/update.h>

#include <algorithm>

namespace spool::internal {
namespace {

// Calls step(first, count, weights) on f32 runs of the half `weights`, and rounds them back. `master` may be null.
template <class Step>
void InWideRuns(const SimdKernels& simd, const StridedHandle& weights, float* master, int64_t begin, int64_t end,
                const Step& step) {
  constexpr int64_t kRun = 512;
  for (int64_t first = begin; first < end; first += kRun) {
    const int64_t count = std::min(kRun, end - first);
    uint16_t* const halves = static_cast<uint16_t*>(weights.data()) + first;
    float widened[kRun];
    simd.Convert(weights.dtype(), halves, DType::kF32, widened, count);
    float* const wide = master != nullptr ? master + first : widened;
    if (master != nullptr) {
      uint16_t rounded[kRun];
      simd.Convert(DType::kF32, wide, weights.dtype(), rounded, count);
      for (int64_t i = 0; i < count; ++i) wide[i] = rounded[i] == halves[i] ? wide[i] : widened[i];
    }
    step(first, count, wide);
    simd.Convert(DType::kF32, wide, weights.dtype(), halves, count);
  }
}

}  // namespace

absl::Status AdamKernel(const CpuKernelCall& call) {
  using In = AdamInputs;
  const In in(call.num_inputs(), call.num_outputs());
  for (int i = 0; i < call.num_outputs(); ++i) CopyUnlessInPlace(call, i);

  AdamCoefficients coefficients{call.attr(attr::kBeta1), call.attr(attr::kBeta2), call.attr(attr::kEps)};
  for (int i = 0, masters = 0; i < in.count(); ++i) {
    const StridedHandle& parameter = call.output(In::state(i, In::kParameter));
    const bool is_half = IsHalf(parameter.dtype());
    float* const master = is_half && in.num_masters() > 0 ? call.out<float>(in.master(masters++)) : nullptr;
    if (!call.in<bool>(in.proceed())[call.input(in.proceed()).shape().empty() ? 0 : i]) continue;
    int64_t& steps = *call.out<int64_t>(In::state(i, In::kSteps));
    ++steps;
    coefficients.Complete(*call.in<double>(in.learning_rate()), call.in<double>(in.settings(i)),
                          call.attr(attr::kDecoupled), static_cast<double>(steps));
    const auto step = [&]<class T>(int64_t first, int64_t count, T* weights) {
      const auto from = [&](In::State part) { return call.out<T>(In::state(i, part)) + first; };
      call.device().simd().of<T>().adam(coefficients, count, call.in<T>(in.gradient(i)) + first, weights,
                                        from(In::kMean), from(In::kMeanSquare));
    };
    call.device().ParallelFor(parameter.size(), 4, [&](int64_t begin, int64_t end) {
      if (is_half) return InWideRuns(call.device().simd(), parameter, master, begin, end, step);
      WithFloatType(parameter.dtype(),
                    [&]<class T>(T) { step(begin, end - begin, static_cast<T*>(parameter.data()) + begin); });
    });
  }
  return absl::OkStatus();
}

}  // namespace spool::internal
