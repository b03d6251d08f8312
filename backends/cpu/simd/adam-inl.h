// The inner loop of Adam.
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

void InstallAdam(SimdKernels& kernels) {
  kernels.f32.adam = Adam<float>;
  kernels.f64.adam = Adam<double>;
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
