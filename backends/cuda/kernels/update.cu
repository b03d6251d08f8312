#include <spool/backends/cuda/kernels/device.cuh>
#include <spool/backends/cuda/kernels/update.h>

namespace spool::internal::cuda {
namespace {

SPOOL_KERNEL Guard(const GuardParams __grid_constant__ p) {
  SPOOL_FOR_EACH_THREAD(only, 1) {
    bool clear = true;
    for (int i = 0; i < kMaxChecks; ++i) clear &= (p.chosen[i / 32] >> i % 32 & 1) == 0 || p.faults[i].site == 0;
    *p.clear = clear;
  }
}

SPOOL_KERNEL Relay(const RelayParams __grid_constant__ p) {
  SPOOL_FOR_EACH_THREAD(only, 1) {
    if (p.from->site != 0) Raise({p.to.fault, p.from->site - 1, p.to.alarm}, p.from->value);
    p.from->site = 0;
  }
}

SPOOL_KERNEL PrepareAdam(const AdamParams __grid_constant__ p) {
  SPOOL_FOR_EACH_THREAD(i, p.count) {
    AdamCoefficients own = p.shared;
    own.Complete(Load<double>(p.learning_rate, 0), p.entries[i].settings, p.decoupled,
                 static_cast<double>(*p.entries[i].steps + 1));
    p.coefficients[i] = own;
  }
}

// The parameter is Stored, and its gradient and moments are T.
template <class Stored>
SPOOL_KERNEL Adam(const AdamParams __grid_constant__ p) {
  using T = decltype(FromElement(Stored()));
  const AdamParams::Entry& entry = p.entries[blockIdx.y];
  if ((p.clear != nullptr && !*p.clear) || Load<int64_t>(p.proceed, entry.condition) == 0) return;
  const AdamCoefficients s = p.coefficients[blockIdx.y];
  SPOOL_FOR_EACH_THREAD(only, 1)* entry.steps += 1;
  SPOOL_FOR_EACH_THREAD(i, entry.count) {
    Stored& parameter = static_cast<Stored*>(entry.parameter)[i];
    T& mean = static_cast<T*>(entry.mean)[i];
    T& mean_square = static_cast<T*>(entry.mean_square)[i];
    T old = FromElement(parameter);
    if (entry.master != nullptr && FromElement(Converted<Stored>(entry.master[i])) == old) old = entry.master[i];
    T g = static_cast<const T*>(entry.gradient)[i];
    if (s.weight_decay != 0) g = fma(old, T(s.weight_decay), g);
    const T m = mean = fma(mean, T(s.beta1), g * T(1 - s.beta1));
    const T v = mean_square = fma(mean_square, T(s.beta2), g * T(1 - s.beta2) * g);
    const T next = fma(m / fma(MathSqrt(v), T(s.unbias), T(s.eps)), T(-s.step_size), old * T(s.shrinkage));
    parameter = Converted<Stored>(next);
    if (entry.master != nullptr) entry.master[i] = static_cast<float>(next);
  }
}

}  // namespace

Kernel<GuardParams> GuardKernel() { return Entry(Guard); }
Kernel<RelayParams> RelayKernel() { return Entry(Relay); }
Kernel<AdamParams> AdamCoefficientsKernel() { return Entry(PrepareAdam); }

Kernel<AdamParams> AdamKernel(DType dtype) {
  return WithElementType(dtype, []<class T>(T) -> Kernel<AdamParams> {
    if constexpr (IsFloating(DTypeOf<T>())) return Entry(Adam<T>);
    return {};
  });
}

}  // namespace spool::internal::cuda
