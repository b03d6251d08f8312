// The elementwise loops for integers and bools.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spool/backends/cpu/simd/integer_loops.cc"
#include <hwy/foreach_target.h>
// Everything below is compiled once for each instruction set.
#include <spool/backends/cpu/simd/dispatch.h>
#include <spool/ops/elementwise.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

template <class T>
T Select(bool condition, T a, T b) {
  return condition ? a : b;
}

template <class T>
T MathAbs(T x) {
  return x > 0 ? x : static_cast<T>(-x);
}

// The processor would trap on a divisor of 0, and on the least integer over -1.
template <class T>
T MathQuotient(T a, T b) {
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return static_cast<T>(-a);
  // Many processors divide 32 bits several times as fast as 64.
  if (sizeof(T) == 8 && (static_cast<uint64_t>(a | b) >> 32) == 0 && b != 0) {
    return static_cast<T>(static_cast<uint32_t>(a) / static_cast<uint32_t>(b));
  }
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

#undef SPOOL_FUNCTOR
#define SPOOL_FUNCTOR static
#include <spool/ops/elementwise/functors.h>
// The loop needs the functors.
#include <spool/backends/cpu/simd/scalar_loop.h>

// The shared functor divides twice, which floats need.
struct WholeFloorDivFunctor {
  template <class T>
  static T Apply(T a, T b) {
    const T truncated = MathQuotient(a, b);
    return static_cast<T>(truncated - (RemainderFunctor::RoundedUp(static_cast<T>(a - truncated * b), b) ? 1 : 0));
  }
};

struct IdentityFunctor {
  template <class T>
  static T Apply(T x) {
    return x;
  }
};

// The baseline has every loop. Wider instruction sets have only those that they make faster, for the wider integers.
template <class Functor, int kInputs, Domain kDomain, Form kForm, class T>
void InstallLoop(ElementwiseLoop& loop) {
  constexpr bool kDivides = kIsOneOf<Functor, FloorDivFunctor, RemainderFunctor, PowFunctor>;
  constexpr bool kKeeps = kIsOneOf<Functor, FloorFunctor, CeilFunctor, RoundFunctor>;
  constexpr bool kWanted =
      HWY_TARGET == HWY_STATIC_TARGET || (HWY_NATIVE_FMA && sizeof(T) >= 4 && !kDivides && !kKeeps);
  if constexpr (std::is_integral_v<T> && InDomain(DTypeOf<T>(), kDomain) && kWanted) {
    using Plain = std::conditional_t<std::is_same_v<Functor, FloorDivFunctor>, WholeFloorDivFunctor, Functor>;
    loop = ScalarLoop<std::conditional_t<kKeeps, IdentityFunctor, Plain>, kInputs, kForm, T>;
  }
}

template <class T>
void InstallFor(SimdKernels& kernels) {
#define SPOOL_ENTRY(Name, inputs, domain, form)                      \
  InstallLoop<Name##Functor, inputs, Domain::domain, Form::form, T>( \
      kernels.elementwise[ops::k##Name##Id - int{kNumCoreOps}][static_cast<int>(DTypeOf<T>())]);
  SPOOL_ELEMENTWISE_OPS(SPOOL_ENTRY)
#undef SPOOL_ENTRY
}

void Install(SimdKernels& kernels) {
#define SPOOL_INSTALL(Name, Type, ...) InstallFor<Type>(kernels);
  SPOOL_REAL_DTYPES(SPOOL_INSTALL)
#undef SPOOL_INSTALL
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::internal {

SPOOL_DISPATCH(AddIntegerLoops, SimdKernels)

}  // namespace spool::internal
#endif
