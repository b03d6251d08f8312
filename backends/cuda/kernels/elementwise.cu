#include <spool/backends/cuda/kernels/device.cuh>
#include <spool/backends/cuda/kernels/elementwise.h>
#include <spool/ops/elementwise/elementwise_list.h>
#include <spool/ops/random/philox.h>

namespace spool::internal::cuda {
namespace {

constexpr int kWidth = MapParams::kWidth;

#define SPOOL_NUMBER(Name, ...) k##Name,
enum OpNumber : int { SPOOL_ELEMENTWISE_OPS(SPOOL_NUMBER) };
#undef SPOOL_NUMBER

template <class T>
struct alignas(16) Pack {
  T lanes[kWidth];
};

// Whether the elements from `first` can move as one Pack.
template <class T>
SPOOL_DEVICE bool IsPacked(const View& view, int64_t first, int64_t count) {
  constexpr DType kOwn = std::is_same_v<T, Integer> ? DType::kI64 : (sizeof(T) == 4 ? DType::kF32 : DType::kF64);
  return view.data != nullptr && static_cast<DType>(view.dtype) == kOwn && view.axes == 1 && view.strides[0] == 1 &&
         first + kWidth <= count && reinterpret_cast<uintptr_t>(view.data) % alignof(Pack<T>) == 0;
}

// Lanes past the end repeat the first.
template <class T>
SPOOL_DEVICE Pack<T> LoadPack(const View& view, int64_t first, int64_t count) {
  if (IsPacked<T>(view, first, count)) return static_cast<const Pack<T>*>(view.data)[first / kWidth];
  Pack<T> pack;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) pack.lanes[i] = Load<T>(view, first + i < count ? first + i : first);
  return pack;
}

template <class T>
SPOOL_DEVICE void StorePack(const View& view, int64_t first, int64_t count, const Pack<T>& pack) {
  if (IsPacked<T>(view, first, count)) {
    static_cast<Pack<T>*>(view.data)[first / kWidth] = pack;
    return;
  }
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    if (first + i < count) Store(view, first + i, pack.lanes[i]);
  }
}

// A bool is the 0 or 1 of T.
template <class Functor, int kInputs, Domain kDomain, class T>
SPOOL_DEVICE T Apply(T a, T b, T c) {
  if constexpr (!InDomain(std::is_floating_point_v<T> ? DType::kF32 : DType::kI64, kDomain) &&
                !InDomain(std::is_floating_point_v<T> ? DType::kF32 : DType::kBool, kDomain)) {
    return a;
  } else if constexpr (kInputs == 1) {
    return T(Functor::Apply(a));
  } else if constexpr (kInputs == 2) {
    return T(Functor::Apply(a, b));
  } else {
    return Functor::Apply(a == T(1), b, c);
  }
}

// All threads take the same branch, so one kernel for every op costs a jump, and is a tenth of the code of one for
// each.
template <class T>
SPOOL_DEVICE T ApplyOp(int op, T a, T b, T c) {
  switch (op) {
#define SPOOL_CASE(Name, inputs, domain, form) \
  case k##Name: return Apply<Name##Functor, inputs, Domain::domain>(a, b, c);
    SPOOL_ELEMENTWISE_OPS(SPOOL_CASE)
#undef SPOOL_CASE
    default: return a;
  }
}

template <class T>
SPOOL_DEVICE void Shift(Pack<T>& pack, T last) {
#pragma unroll
  for (int i = 0; i < kWidth; ++i) pack.lanes[i] = i + 1 < kWidth ? pack.lanes[i + 1] : last;
}

template <class T>
SPOOL_KERNEL Map(const MapParams __grid_constant__ p) {
  SPOOL_FOR_EACH_THREAD(pack, (p.count + kWidth - 1) / kWidth) {
    const int64_t first = pack * kWidth;
    Pack<T> a = p.num_inputs > 0 ? LoadPack<T>(p.inputs[0], first, p.count) : Pack<T>{};
    Pack<T> b = p.num_inputs > 1 ? LoadPack<T>(p.inputs[1], first, p.count) : a;
    Pack<T> c = p.num_inputs > 2 ? LoadPack<T>(p.inputs[2], first, p.count) : a;
    // Shifting keeps the lanes in registers, which indexing them in a loop would not.
#pragma unroll 1
    for (int i = 0; i < kWidth; ++i) {
      Shift(a, p.op == MapParams::kIota ? T(first + i) : ApplyOp(p.op, a.lanes[0], b.lanes[0], c.lanes[0]));
      Shift(b, T(0));
      Shift(c, T(0));
    }
    StorePack(p.output, first, p.count, a);
  }
}

SPOOL_KERNEL Move(const MoveParams __grid_constant__ p) {
  using Chunk = Pack<float>;
  const auto& [from, to, bytes] = p.entries[blockIdx.y];
  const bool aligned = (reinterpret_cast<uintptr_t>(from) | reinterpret_cast<uintptr_t>(to)) % sizeof(Chunk) == 0;
  const int64_t chunks = aligned ? bytes / sizeof(Chunk) : 0;
  const int64_t done = chunks * sizeof(Chunk);
  SPOOL_FOR_EACH_THREAD(i, chunks) static_cast<Chunk*>(to)[i] = static_cast<const Chunk*>(from)[i];
  SPOOL_FOR_EACH_THREAD(i, bytes - done) static_cast<char*>(to)[done + i] = static_cast<const char*>(from)[done + i];
}

SPOOL_KERNEL Draw(const DrawParams __grid_constant__ p) {
  const auto store = [&](int64_t position, uint64_t random) {
    if (p.bits == 0) return Store(p.output, position, IntegerBetween(p.low, Load<int64_t>(p.high, position), random));
    Store(p.output, position, ldexp(static_cast<double>(random >> (64 - p.bits)), -p.bits));
  };
  SPOOL_FOR_EACH_THREAD(pair, (p.count + 1) / 2) {
    const PhiloxBlock block =
        Philox(Load<Integer>(p.key, 0).bits(), {static_cast<uint64_t>(pair), Load<Integer>(p.key, 1).bits()});
    store(2 * pair, block.low);
    if (2 * pair + 1 < p.count) store(2 * pair + 1, block.high);
  }
}

}  // namespace

Kernel<MapParams> MapKernel(DType dtype) { return SPOOL_ANY_ENTRY(Map, dtype); }
Kernel<MoveParams> MoveKernel() { return Entry(Move); }
Kernel<DrawParams> DrawKernel() { return Entry(Draw); }

}  // namespace spool::internal::cuda
