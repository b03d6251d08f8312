#include <spool/backends/cuda/kernels/device.cuh>
#include <spool/backends/cuda/kernels/update.h>

namespace spool::internal::cuda {
namespace {

SPOOL_KERNEL Nothing(const NoParams __grid_constant__) {}

SPOOL_KERNEL Guard(const GuardParams __grid_constant__ p) {
  SPOOL_FOR_EACH_THREAD(only, 1) {
    bool clear = true;
    for (int i = 0; i < kMaxChecks; ++i) clear &= (p.chosen[i / 32] >> i % 32 & 1) == 0 || p.faults[i].site == 0;
    if (p.clear != nullptr) *p.clear = clear;
    if (p.held_back != nullptr && !clear) p.held_back->site = -1;
  }
}

SPOOL_KERNEL Relay(const RelayParams __grid_constant__ p) {
  SPOOL_FOR_EACH_THREAD(only, 1) {
    if (p.from->site > 0) Raise({p.to.fault, p.from->site - 1, p.to.alarm}, p.from->value);
    p.from->site = 0;
  }
}

template <class T>
struct AdamFactors {
  T weight_decay, beta1, rest1, beta2, rest2, unbias, eps, step_size, shrinkage;
};
static_assert(sizeof(AdamFactors<double>) <= AdamParams::kFactorBytes);

// The rate and the settings are f64, and there are few of them.
template <class T>
SPOOL_KERNEL PrepareAdam(const AdamParams __grid_constant__ p) {
  SPOOL_FOR_EACH_THREAD(i, p.batch.count) {
    const AdamParams::Entry& entry = p.batch.entries[i];
    AdamCoefficients s = p.shared;
    s.Complete(Load<double>(p.learning_rate, 0), entry.settings, p.decoupled, static_cast<double>(*entry.steps + 1));
    static_cast<AdamFactors<T>*>(p.factors)[i] = {T(s.weight_decay), T(s.beta1),     T(1 - s.beta1),
                                                  T(s.beta2),        T(1 - s.beta2), T(s.unbias),
                                                  T(s.eps),          T(s.step_size), T(s.shrinkage)};
  }
}

// The parameter is Stored, and its gradient and moments are T.
template <class Stored>
SPOOL_KERNEL Adam(const AdamParams __grid_constant__ p) {
  using T = decltype(FromElement(Stored()));
  constexpr auto kStored = static_cast<unsigned char>(DTypeOf<Stored>());
  constexpr auto kWide = static_cast<unsigned char>(DTypeOf<T>());
  if (p.clear != nullptr && !*p.clear) return;
  ForEachChunk(p.batch, [&](const AdamParams::Entry& entry, int number, int64_t chunk) {
    if (Load<int64_t>(p.proceed, entry.condition) == 0) return;
    const AdamFactors<T> s = static_cast<const AdamFactors<T>*>(p.factors)[number];
    const Share share(chunk, entry.count);
    if (share.first == 0) *entry.steps += 1;
    Pack<T> old = share.Load<T>(entry.parameter, kStored);
    if (entry.master != nullptr) {
      old = Lanewise([](T own, T master) { return FromElement(Converted<Stored>(master)) == own ? master : own; }, old,
                     share.Load<T>(entry.master, kWide));
    }
    const Pack<T> g =
        Lanewise([&](T given, T x) { return s.weight_decay != 0 ? fma(x, s.weight_decay, given) : given; },
                 share.Load<T>(entry.gradient, kWide), old);
    const Pack<T> mean =
        Lanewise([&](T m, T x) { return fma(m, s.beta1, x * s.rest1); }, share.Load<T>(entry.mean, kWide), g);
    const Pack<T> mean_square = Lanewise([&](T v, T x) { return fma(v, s.beta2, x * s.rest2 * x); },
                                         share.Load<T>(entry.mean_square, kWide), g);
    const Pack<T> next = Lanewise(
        [&](T x, T m, T v) { return fma(m / fma(MathSqrt(v), s.unbias, s.eps), -s.step_size, x * s.shrinkage); }, old,
        mean, mean_square);
    share.Store(entry.mean, kWide, mean);
    share.Store(entry.mean_square, kWide, mean_square);
    share.Store(entry.parameter, kStored, next);
    if (entry.master != nullptr) share.Store(entry.master, kWide, next);
  });
}

}  // namespace

Kernel<NoParams> EmptyKernel() { return Entry(Nothing); }
Kernel<GuardParams> GuardKernel() { return Entry(Guard); }
Kernel<RelayParams> RelayKernel() { return Entry(Relay); }
Kernel<AdamParams> AdamFactorsKernel(DType dtype) { return SPOOL_FLOATING_ENTRY(PrepareAdam, dtype); }

Kernel<AdamParams> AdamKernel(DType dtype) {
  return WithElementType(dtype, []<class T>(T) -> Kernel<AdamParams> {
    if constexpr (IsFloating(DTypeOf<T>())) return Entry(Adam<T>);
    return {};
  });
}

}  // namespace spool::internal::cuda
