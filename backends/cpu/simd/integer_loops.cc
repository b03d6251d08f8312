// The elementwise loops for integers and bools, in the instructions that every machine has.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/ops/elementwise.h>

namespace spool::internal {
namespace {

template <class T>
T Select(bool condition, T a, T b) {
  return condition ? a : b;
}

template <class T>
T MathAbs(T x) {
  return x > 0 ? x : static_cast<T>(-x);
}

template <class T>
T MathRound(T x) {
  return x;
}
template <class T>
T MathFloor(T x) {
  return x;
}
template <class T>
T MathCeil(T x) {
  return x;
}

// The processor would trap on a divisor of 0, and on the least integer over -1.
template <class T>
T MathQuotient(T a, T b) {
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return static_cast<T>(-a);
  return b == 0 ? 0 : a / b;
}

template <class T>
T MathFmod(T a, T b) {
  return static_cast<T>(a - MathQuotient(a, b) * b);
}

// A negative exponent gives the whole part of the reciprocal.
template <class T>
T MathPow(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 == 0 ? 1 : base) : 0;
  }
  T result = 1;
  for (; exponent > 0; exponent /= 2, base *= base) {
    if (exponent % 2 == 1) result *= base;
  }
  return result;
}

#define SPOOL_FUNCTOR static
#include <spool/ops/elementwise/functors.h>
// The loop needs the functors.
#include <spool/backends/cpu/simd/scalar_loop.h>

template <class Functor, int kInputs, Domain kDomain, Form kForm, class T>
ElementwiseLoop LoopFor() {
  if constexpr (InDomain(DTypeOf<T>(), kDomain)) return ScalarLoop<Functor, kInputs, kForm, T>;
  return nullptr;
}

template <class T>
void InstallFor(SimdKernels& kernels) {
#define SPOOL_ENTRY(Name, inputs, domain, form)                                              \
  kernels.elementwise[ops::k##Name##Id - int{kNumCoreOps}][static_cast<int>(DTypeOf<T>())] = \
      LoopFor<Name##Functor, inputs, Domain::domain, Form::form, T>();
  SPOOL_ELEMENTWISE_OPS(SPOOL_ENTRY)
#undef SPOOL_ENTRY
}

}  // namespace

void AddIntegerLoops(InstructionSet /*set*/, SimdKernels& kernels) {
  for (const DType dtype : kDTypes) {
    WithElementType(dtype, [&]<class T>(T) {
      if constexpr (std::is_integral_v<T>) InstallFor<T>(kernels);
    });
  }
}

}  // namespace spool::internal
