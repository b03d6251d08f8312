#include <spool/backends/cuda/kernels/device.cuh>
#include <spool/backends/cuda/kernels/elementwise.h>
#include <spool/ops/elementwise/elementwise_list.h>
#include <spool/ops/random/philox.h>

#include <numbers>

namespace spool::internal::cuda {
namespace {

#define SPOOL_NUMBER(Name, ...) k##Name,
enum OpNumber : int { SPOOL_ELEMENTWISE_OPS(SPOOL_NUMBER) };
#undef SPOOL_NUMBER

// A bool is the 0 or 1 of T.
template <class Functor, int kInputs, Domain kDomain, Form kForm, class T>
SPOOL_DEVICE T Apply(T a, T b, T c) {
  if constexpr (!InDomain(std::is_floating_point_v<T> ? DType::kF32 : DType::kI64, kDomain) &&
                !InDomain(std::is_floating_point_v<T> ? DType::kF32 : DType::kBool, kDomain)) {
    return a;
  } else if constexpr (kInputs == 1) {
    return T(Functor::Apply(a));
  } else if constexpr (kInputs == 2) {
    return T(Functor::Apply(a, b));
  } else if constexpr (kForm == Form::kSelect) {
    return Functor::Apply(a == T(1), b, c);
  } else {
    return Functor::Apply(a, b, c);
  }
}

// All threads take the same branch, so one kernel for every op costs a jump, and is a tenth of the code of one for
// each.
template <class T>
SPOOL_DEVICE T ApplyOp(int op, T a, T b, T c) {
  switch (op) {
#define SPOOL_CASE(Name, inputs, domain, form) \
  case k##Name: return Apply<Name##Functor, inputs, Domain::domain, Form::form>(a, b, c);
    SPOOL_ELEMENTWISE_OPS(SPOOL_CASE)
#undef SPOOL_CASE
    default: return a;
  }
}

template <class T>
SPOOL_DEVICE Pack<T> ApplyToPacks(int op, int64_t first, Pack<T> a, Pack<T> b, Pack<T> c) {
  // For the cheapest, a jump for each lane would cost more than the memory does.
  switch (op) {
    case MapParams::kCopy: return a;
    case kAdd: return Lanewise([](T x, T y) { return AddFunctor::Apply(x, y); }, a, b);
    case kSub: return Lanewise([](T x, T y) { return SubFunctor::Apply(x, y); }, a, b);
    case kMul: return Lanewise([](T x, T y) { return MulFunctor::Apply(x, y); }, a, b);
    case kRelu: return Lanewise([](T x) { return ReluFunctor::Apply(x); }, a);
    case kWhere: return Lanewise([](T x, T y, T z) { return WhereFunctor::Apply(x == T(1), y, z); }, a, b, c);
    default: break;
  }
#pragma unroll 1
  for (int i = 0; i < kPack; ++i) {
    a.Shift(op == MapParams::kIota ? T(first + i) : ApplyOp(op, a.at[0], b.Shift(T(0)), c.Shift(T(0))));
  }
  return a;
}

template <class T, class Index>
SPOOL_KERNEL_IN(T)
Map(const MapParams __grid_constant__ p) {
  ForEachPack<Index>(p.count, [&](Index first, int valid) {
    const Pack<T> a = p.num_inputs > 0 ? LoadPack<T>(p.inputs[0], first, valid) : Pack<T>::Of(T(0));
    const Pack<T> b = p.num_inputs > 1 ? LoadPack<T>(p.inputs[1], first, valid) : a;
    const Pack<T> c = p.num_inputs > 2 ? LoadPack<T>(p.inputs[2], first, valid) : a;
    Pack<T> result = ApplyToPacks(p.op, first, a, b, c);
    if constexpr (std::is_floating_point_v<T>) {
      if (p.chained) result = Lanewise([](T x, T y) { return ChainProductFunctor::Apply(x, y); }, b, result);
    }
    StorePack(p.output, first, valid, result);
  });
}

SPOOL_KERNEL Draw(const DrawParams __grid_constant__ p) {
  const auto store = [&](int64_t position, uint64_t random) {
    if (p.bits == 0) return Store(p.output, position, IntegerBetween(p.low, Load<int64_t>(p.high, position), random));
    const uint64_t fraction = random >> (64 - p.bits);
    if (p.bits <= 24) return Store(p.output, position, ldexpf(static_cast<float>(fraction), -p.bits));
    Store(p.output, position, ldexp(static_cast<double>(fraction), -p.bits));
  };
  SPOOL_FOR_EACH_THREAD(pair, (p.count + 1) / 2) {
    const PhiloxBlock block =
        Philox(Load<Integer>(p.key, 0).bits(), {static_cast<uint64_t>(pair), Load<Integer>(p.key, 1).bits()});
    store(2 * pair, block.low);
    if (2 * pair + 1 < p.count) store(2 * pair + 1, block.high);
  }
}

// As the op's decomposition does it.
template <class T>
SPOOL_KERNEL DrawNormal(const DrawParams __grid_constant__ p) {
  const auto normal = [&](uint64_t of_radius, uint64_t of_angle) {
    const auto unit = [&](uint64_t random) { return ldexp(static_cast<T>(random >> (64 - p.bits)), -p.bits); };
    return MathSqrt(-2 * MathLog1p(-unit(of_radius))) * MathCos(T(2 * std::numbers::pi) * unit(of_angle));
  };
  const uint64_t seed = Load<Integer>(p.key, 0).bits();
  const uint64_t draw = Load<Integer>(p.key, 1).bits();
  SPOOL_FOR_EACH_THREAD(pair, (p.count + 1) / 2) {
    const PhiloxBlock radii = Philox(seed, {static_cast<uint64_t>(pair), draw});
    const PhiloxBlock angles = Philox(seed, {static_cast<uint64_t>(pair), draw + 1});
    Store(p.output, 2 * pair, normal(radii.low, angles.low));
    if (2 * pair + 1 < p.count) Store(p.output, 2 * pair + 1, normal(radii.high, angles.high));
  }
}

}  // namespace

Kernel<MapParams> MapKernel(DType dtype, bool small) {
  if (!IsFloating(dtype)) return Entry(Map<Integer, int64_t>);
  if (dtype == DType::kF64) return Entry(Map<double, int64_t>);
  return small ? Entry(Map<float, int>) : Entry(Map<float, int64_t>);
}
Kernel<DrawParams> DrawKernel() { return Entry(Draw); }
Kernel<DrawParams> DrawNormalKernel(DType dtype) { return SPOOL_FLOATING_ENTRY(DrawNormal, dtype); }

}  // namespace spool::internal::cuda
