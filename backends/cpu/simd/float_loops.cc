// The elementwise loops for f32 and f64.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spool/backends/cpu/simd/float_loops.cc"
#include <hwy/foreach_target.h>
// Everything below is compiled once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/math-inl.h>
#include <spool/ops/elementwise.h>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE T Select(bool condition, T a, T b) {
  return condition ? a : b;
}

#undef SPOOL_FUNCTOR
#define SPOOL_FUNCTOR static HWY_INLINE
#include <spool/ops/functors.h>
// The loop needs the functors.
#include <spool/backends/cpu/simd/scalar_loop.h>

template <class Functor, int kInputs, class T>
void VectorLoop(int64_t count, void* output, const void* const* inputs) {
  using V = Pack<T>;
  auto* out = static_cast<T*>(output);
  const auto* a = static_cast<const T*>(inputs[0]);
  const auto* b = static_cast<const T*>(inputs[kInputs - 1]);
  int64_t i = 0;
  for (; i + V::kLanes <= count; i += V::kLanes) {
    if constexpr (kInputs == 1) {
      Functor::Apply(V::Load(a + i)).Store(out + i);
    } else {
      Functor::Apply(V::Load(a + i), V::Load(b + i)).Store(out + i);
    }
  }
  // The tail goes through the same code, so an element's result does not depend on where it lies.
  if (const int64_t rest = count - i; rest > 0) {
    if constexpr (kInputs == 1) {
      Functor::Apply(V::Load(a + i, rest)).Store(out + i, rest);
    } else {
      Functor::Apply(V::Load(a + i, rest), V::Load(b + i, rest)).Store(out + i, rest);
    }
  }
}

template <class Functor, int kInputs, Domain kDomain, Form kForm, class T>
ElementwiseLoop LoopFor() {
  if constexpr (!InDomain(DTypeOf<T>(), kDomain)) {
    return nullptr;
  } else if constexpr (kForm == Form::kArithmetic) {
    return VectorLoop<Functor, kInputs, T>;
  } else {
    return ScalarLoop<Functor, kInputs, kForm, T>;
  }
}

template <class T>
void InstallFor(SimdKernels& kernels) {
#define SPOOL_ENTRY(Name, inputs, domain, form)                                              \
  kernels.elementwise[ops::k##Name##Id - int{kNumCoreOps}][static_cast<int>(DTypeOf<T>())] = \
      LoopFor<Name##Functor, inputs, Domain::domain, Form::form, T>();
  SPOOL_ELEMENTWISE_OPS(SPOOL_ENTRY)
#undef SPOOL_ENTRY
}

void Install(SimdKernels& kernels) {
  kernels.instruction_set = hwy::TargetName(HWY_TARGET);
  InstallFor<float>(kernels);
  InstallFor<double>(kernels);
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::internal {

HWY_EXPORT(Install);
void AddFloatLoops(SimdKernels& kernels) { HWY_DYNAMIC_DISPATCH(Install)(kernels); }

}  // namespace spool::internal
#endif
