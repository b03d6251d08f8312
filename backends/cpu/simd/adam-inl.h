// The inner loops of an optimizer's step.
// It has no guard: it is included once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

template <class T>
void Adam(const AdamCoefficients& coefficients, int64_t count, const T* gradient, T* parameter, T* mean,
          T* mean_square) {
  using V = Pack<T>;
  const AdamCoefficients c = coefficients;
  for (int64_t i = 0; i < count; i += V::kLanes) {
    const int64_t lanes = count - i;
    const V p = V::Load(parameter + i, lanes);
    V g = V::Load(gradient + i, lanes);
    if (c.weight_decay != 0) g = MulAdd(p, V(c.weight_decay), g);
    const V m = MulAdd(V::Load(mean + i, lanes), V(c.beta1), g * (1 - c.beta1));
    const V v = MulAdd(V::Load(mean_square + i, lanes), V(c.beta2), g * (1 - c.beta2) * g);
    m.Store(mean + i, lanes);
    v.Store(mean_square + i, lanes);
    MulAdd(m / MulAdd(MathSqrt(v), V(c.unbias), V(c.eps)), V(-c.step_size), p * c.shrinkage)
        .Store(parameter + i, lanes);
  }
}

// Zero times a finite number is zero, and times any other is NaN.
template <class T>
bool AllFinite(const T* x, int64_t count) {
  using V = Pack<T>;
  constexpr int64_t kChains = 4;
  const V zero = 0.0;
  V sums[kChains] = {zero, zero, zero, zero};
  int64_t i = 0;
  for (; i + kChains * V::kLanes <= count; i += kChains * V::kLanes) {
    for (int64_t chain = 0; chain < kChains; ++chain) {
      sums[chain] = MulAdd(V::Load(x + i + chain * V::kLanes), zero, sums[chain]);
    }
  }
  V sum = sums[0] + sums[1] + sums[2] + sums[3];
  for (; i < count; i += V::kLanes) sum = MulAdd(V::Load(x + i, count - i), zero, sum);
  return hn::AllTrue(typename V::Tag(), (std::as_const(sum) == zero).bits);
}

void InstallAdam(SimdKernels& kernels) {
  kernels.f32.all_finite = AllFinite<float>;
  kernels.f64.all_finite = AllFinite<double>;
  kernels.f32.adam = Adam<float>;
  kernels.f64.adam = Adam<double>;
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
