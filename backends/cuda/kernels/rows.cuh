// For kernels in which a block works on one row, in several passes. All but the first find the row in a cache.
#pragma once

#include <spool/backends/cuda/kernels/device.cuh>

namespace spool::internal::cuda {

// Gives every thread of the block the fold of their values. It needs a T of shared memory for each warp.
template <class Functor, class T>
SPOOL_DEVICE T BlockFold(T x) {
#pragma unroll
  for (int bit = 1; bit < kWarp; bit *= 2) x = Functor::Apply(x, __shfl_xor_sync(0xFFFFFFFF, x, bit));
  if (blockDim.x == kWarp) return x;
  auto* of_warps = static_cast<T*>(SharedMemory());
  if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = x;
  __syncthreads();
  x = of_warps[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp) x = Functor::Apply(x, of_warps[warp]);
  // The next fold must not write before all have read.
  __syncthreads();
  return x;
}

// The same row of each of several views. The whole block must call its folds.
template <class T>
class Row {
 public:
  SPOOL_DEVICE Row(int64_t row, int64_t width) : start_(row * width), width_(width) {}

  SPOOL_DEVICE int64_t start() const { return start_; }

  // Calls visit(the position of a pack, how many of its lanes are valid) for this thread's packs.
  template <class Visit>
  SPOOL_DEVICE void ForEachPack(const Visit& visit) const {
    for (int64_t i = threadIdx.x * kPack; i < width_; i += blockDim.x * kPack) {
      visit(start_ + i, static_cast<int>(Least<int64_t>(width_ - i, kPack)));
    }
  }

  // Calls visit(the views' elements) for this thread's entries.
  template <class Visit, class... Views>
  SPOOL_DEVICE void ForEach(const Visit& visit, const Views&... views) const {
    ForEachPack([&](int64_t first, int valid) { VisitLanes(visit, valid, LoadPack<T>(views, first, valid)...); });
  }

  template <class Term, class... Views>
  SPOOL_DEVICE T Sum(const Term& term, const Views&... views) const {
    T sum = 0;
    ForEach([&](auto... x) { sum += term(x...); }, views...);
    return BlockFold<AddFunctor>(sum);
  }

  template <class Term>
  SPOOL_DEVICE T Maximum(const Term& term, const View& view) const {
    T maximum = -kInfinity<T>;
    ForEach([&](T x) { maximum = MaximumFunctor::Apply(maximum, term(x)); }, view);
    return BlockFold<MaximumFunctor>(maximum);
  }

  // Writes f(the views' elements). The output may be one of them.
  template <class F, class... Views>
  SPOOL_DEVICE void Write(const View& output, const F& f, const Views&... views) const {
    ForEachPack([&](int64_t first, int valid) {
      StorePack(output, first, valid, Lanewise(f, LoadPack<T>(views, first, valid)...));
    });
  }

 private:
  template <class Visit, class... Packs>
  SPOOL_DEVICE static void VisitLanes(const Visit& visit, int valid, const Packs&... packs) {
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      if (i < valid) visit(packs.at[i]...);
    }
  }

  int64_t start_;
  int64_t width_;
};

}  // namespace spool::internal::cuda
