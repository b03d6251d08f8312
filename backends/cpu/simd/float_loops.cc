// The elementwise loops for f32 and f64.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spool/backends/cpu/simd/float_loops.cc"
#include <hwy/foreach_target.h>
// Everything below is compiled once for each instruction set.
#include <spool/backends/cpu/simd/dispatch.h>
#include <spool/backends/cpu/simd/power-inl.h>
#include <spool/backends/cpu/simd/special-inl.h>
#include <spool/backends/cpu/simd/trigonometry-inl.h>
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
#include <spool/ops/elementwise/functors.h>
// The loop needs the functors.
#include <spool/backends/cpu/simd/scalar_loop.h>

template <class Functor>
constexpr bool kIsActivation = kIsOneOf<Functor, ExpFunctor, TanhFunctor, TanhSlopeFunctor, TanhCurvatureFunctor,
                                        SigmoidFunctor, SigmoidSlopeFunctor, GeluTanhFunctor, GeluTanhSlopeFunctor>;
template <class Functor>
constexpr bool kIsArithmetic = kIsOneOf<Functor, NegFunctor, AddFunctor, SubFunctor, MulFunctor, ChainProductFunctor,
                                        SquareFunctor, ReluFunctor, LeakyReluFunctor, ClipFunctor, HuberFunctor>;
template <class Functor>
constexpr bool kIsRare = kIsOneOf<Functor, Log2Functor, Log10Functor, TanFunctor, AsinFunctor, AcosFunctor, SinhFunctor,
                                  CoshFunctor, AsinhFunctor, AcoshFunctor, AtanhFunctor, LgammaFunctor,
                                  PolygammaFunctor, XlogyFunctor, FloorDivFunctor, RemainderFunctor, HypotFunctor>;

// An elementary function is one long chain of dependent instructions. Working on several vectors side by side fills
// the time that each waits. Only the activations in f32 and the commonest arithmetic are worth the code for more than
// two.
template <class Functor, class T>
constexpr int SideBySide() {
  if (kIsArithmetic<Functor> && HWY_TARGET != HWY_SCALAR) return HWY_NATIVE_FMA ? 4 : 2;
  if (!HWY_NATIVE_FMA || kIsRare<Functor>) return 1;
  if (sizeof(Pack<T>) == 64) return kIsActivation<Functor> && sizeof(T) == 4 ? 4 : 2;
  return kIsActivation<Functor> ? 32 / sizeof(T) : 2;
}

// Calls Body::Run<n>(position, lanes) to cover `count` elements, n vectors at a time. The tail goes through the same
// code as the rest, so an element's result does not depend on where it lies.
template <class T, int kSideBySide, class Body>
HWY_INLINE void ForEachVector(int64_t count, const Body& body) {
  constexpr int64_t kLanes = Pack<T>::kLanes;
  int64_t i = 0;
  if constexpr (kSideBySide > 1) {
    for (; i + kSideBySide * kLanes <= count; i += kSideBySide * kLanes) body.template Run<kSideBySide>(i, kLanes);
  }
  for (; i < count; i += kLanes) body.template Run<1>(i, count - i);
}

// Unless the functor takes a third input, that is added to what it gives for the first two.
template <class Functor, int kInputs, class T>
struct Mapping {
  HWY_INLINE Pack<T> At(int64_t position, int64_t lanes) const {
    const Pack<T> x = Pack<T>::Load(in[0] + position, lanes);
    if constexpr (kInputs == 1) {
      return Functor::Apply(x);
    } else if constexpr (std::is_same_v<Functor, ClipFunctor>) {
      return Functor::Apply(x, Pack<T>::Load(in[1] + position, lanes), Pack<T>::Load(in[2] + position, lanes));
    } else {
      const Pack<T> result = Functor::Apply(x, Pack<T>::Load(in[1] + position, lanes));
      return kInputs == 2 ? result : result + Pack<T>::Load(in[kInputs - 1] + position, lanes);
    }
  }

  template <int kVectors>
  HWY_INLINE void Run(int64_t start, int64_t lanes) const {
    Pack<T> results[kVectors];
    HWY_UNROLL(8) for (int v = 0; v < kVectors; ++v) results[v] = At(start + v * Pack<T>::kLanes, lanes);
    HWY_UNROLL(8) for (int v = 0; v < kVectors; ++v) results[v].Store(out + start + v * Pack<T>::kLanes, lanes);
  }

  const T* in[kInputs];
  T* out;
};

// Second may be void.
template <class First, class Second, class T>
struct ActivationMapping {
  using V = Pack<T>;

  template <int kVectors>
  HWY_INLINE void Run(int64_t start, int64_t lanes) const {
    const auto load = [=](const void* from, int v)
                          HWY_ATTR { return V::Load(static_cast<const T*>(from) + start + v * V::kLanes, lanes); };
    V x[kVectors];
    HWY_UNROLL(8) for (int v = 0; v < kVectors; ++v) x[v] = load(in.x, v);
    if (in.factor != nullptr) {
      HWY_UNROLL(8) for (int v = 0; v < kVectors; ++v) x[v] = x[v] * load(in.factor, v);
    }
    if (in.addend != nullptr) {
      HWY_UNROLL(8) for (int v = 0; v < kVectors; ++v) x[v] = x[v] + load(in.addend, v);
    }
    if (in.negated) {
      HWY_UNROLL(8) for (int v = 0; v < kVectors; ++v) x[v] = -x[v];
    }
    HWY_UNROLL(8) for (int v = 0; v < kVectors; ++v) {
      First::Apply(x[v]).Store(first + start + v * V::kLanes, lanes);
      if constexpr (!std::is_void_v<Second>) Second::Apply(x[v]).Store(second + start + v * V::kLanes, lanes);
    }
  }

  ActivationArgument in;
  T* first;
  T* second;
};

template <class Functor, int kInputs, class T>
void VectorLoop(int64_t count, void* output, const void* const* inputs) {
  Mapping<Functor, kInputs, T> mapping{.in = {}, .out = static_cast<T*>(output)};
  for (int i = 0; i < kInputs; ++i) mapping.in[i] = static_cast<const T*>(inputs[i]);
  ForEachVector<T, SideBySide<Functor, T>()>(count, mapping);
}

template <class First, class Second, class T>
void Activate(int64_t count, void* first, void* second, const ActivationArgument& argument) {
  ForEachVector<T, SideBySide<First, T>()>(
      count, ActivationMapping<First, Second, T>{argument, static_cast<T*>(first), static_cast<T*>(second)});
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
#define SPOOL_ENTRY(First, Second)                                              \
  kernels.activations[ops::k##First##Id - int{kNumCoreOps}][1][sizeof(T) / 8] = \
      Activate<First##Functor, Second##Functor, T>;
  SPOOL_PAIRED_OPS(SPOOL_ENTRY)
#undef SPOOL_ENTRY
#define SPOOL_ENTRY(Name) \
  kernels.activations[ops::k##Name##Id - int{kNumCoreOps}][0][sizeof(T) / 8] = Activate<Name##Functor, void, T>;
  SPOOL_LONE_ACTIVATIONS(SPOOL_ENTRY)
#undef SPOOL_ENTRY
#define SPOOL_ENTRY(Name) \
  kernels.summed[ops::k##Name##Id - int{kNumCoreOps}][sizeof(T) / 8] = VectorLoop<Name##Functor, 3, T>;
  SPOOL_SUMMED_OPS(SPOOL_ENTRY)
#undef SPOOL_ENTRY
}

void Install(SimdKernels& kernels) {
  kernels.instruction_set = hwy::TargetName(HWY_TARGET);
  kernels.vector_bytes = sizeof(Pack<float>);
  InstallFor<float>(kernels);
  InstallFor<double>(kernels);
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::internal {

SPOOL_DISPATCH(AddFloatLoops, SimdKernels)

}  // namespace spool::internal
#endif
