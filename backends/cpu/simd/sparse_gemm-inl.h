// The inner loop of a matrix product that skips the zeros of its left operand, as Relu and its gradient leave many.
// It has no guard: it is included once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/pack-inl.h>
#include <spool/base/platform/intrinsics.h>

#include <bit>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

// A tile is one row, so each multiplication loads its own vector of b. A slice of b this deep stays in the first cache.
constexpr int64_t kSliceDepth = 64;

struct SparseRow {
  int64_t number;
  // For each slice, a bit for each step that is not zero.
  uint64_t steps[kGemmBlockDepth / kSliceDepth];
};

// Sums `kVectors` of each row over one slice of the steps. Each sum goes on from the last slice's, so that it has the
// bits that it would with the zeros.
template <class T, int kVectors>
HWY_NOINLINE void SweepSlice(const PanelProduct<T>& HWY_RESTRICT p, absl::Span<const SparseRow> rows, int64_t first,
                             int64_t column, T* running) {
  using V = Pack<T>;
  const T* const b = p.b + column / kPanel<T> * p.panel_stride + first * kPanel<T>;
  const int64_t panel_stride = p.panel_stride;
  const bool last = first + kSliceDepth >= p.k;
  for (const SparseRow& row : rows) {
    const T* const a = p.a + row.number * p.a_stride + first;
    T* const c = p.c + row.number * p.c_stride + column;
    V sums[kVectors];
    HWY_UNROLL(8) for (int v = 0; v < kVectors; ++v) sums[v] = first > 0 ? V::Load(running + v * V::kLanes) : V(0);
    if (first == 0) {
      HWY_UNROLL(8)
      for (int64_t at = 0; at < kVectors * V::kLanes; at += 64 / sizeof(T)) PrefetchLine<true, 2>(c + at);
    }
    for (uint64_t steps = row.steps[first / kSliceDepth]; steps != 0; steps &= steps - 1) {
      const int64_t step = std::countr_zero(steps);
      const V left = V::Splat(a[step]);
      HWY_UNROLL(8) for (int v = 0; v < kVectors; ++v) {
        const V right =
            V::Load(b + step * kPanel<T> + v / kPanelVectors * panel_stride + v % kPanelVectors * V::kLanes);
        sums[v] = MulAdd(left, right, sums[v]);
      }
    }
    if (const T* const addend = p.accumulate ? c : p.bias != nullptr ? p.bias + column : nullptr; last && addend) {
      HWY_UNROLL(8) for (int v = 0; v < kVectors; ++v) sums[v] = sums[v] + V::Load(addend + v * V::kLanes);
    }
    HWY_UNROLL(8) for (int v = 0; v < kVectors; ++v) sums[v].Store((last ? c : running) + v * V::kLanes);
    running += kVectors * V::kLanes;
  }
}

// A bit for each of at most 64 elements.
template <class T>
HWY_INLINE uint64_t NonZeros(const T* values, int64_t count) {
  using V = Pack<T>;
  uint64_t all = 0;
  for (int64_t at = 0; at < count; at += V::kLanes) {
    uint8_t bytes[8] = {};
    hn::StoreMaskBits(typename V::Tag(), (!(V::Load(values + at, count - at, 0) == 0)).bits, bytes);
    all |= (uint64_t{bytes[0]} | uint64_t{bytes[1]} << 8) << at;
  }
  return all;
}

template <class T>
int64_t MultiplySparse(const PanelProduct<T>& p, int64_t* dense_rows) {
  constexpr int64_t kLanes = Pack<T>::kLanes;
  SparseRow rows[kMaxSparseRows];
  int64_t sparse = 0;
  for (int64_t number = 0; number < p.m; ++number) {
    SparseRow& row = rows[sparse];
    row.number = dense_rows[number - sparse] = number;
    int64_t terms = 0;
    for (int64_t first = 0; first < p.k; first += kSliceDepth) {
      row.steps[first / kSliceDepth] = NonZeros(p.a + number * p.a_stride + first, std::min(kSliceDepth, p.k - first));
      terms += std::popcount(row.steps[first / kSliceDepth]);
    }
    sparse += 3 * terms <= 2 * p.k ? 1 : 0;
  }
  alignas(64) T running[kMaxSparseRows * 8 * kLanes];
  for (int64_t column = 0; column < p.n; column += 8 * kLanes) {
    const auto sweep = p.n - column >= 8 * kLanes ? SweepSlice<T, 8> : SweepSlice<T, 4>;
    for (int64_t first = 0; first < p.k; first += kSliceDepth)
      sweep(p, {rows, static_cast<size_t>(sparse)}, first, column, running);
  }
  return p.m - sparse;
}

template <class T>
bool SumIsFinite(const T* values, int64_t count) {
  using V = Pack<T>;
  V sums[kPanelVectors] = {};
  for (int64_t at = 0; at < count; at += kPanel<T>) {
    HWY_UNROLL(4) for (int v = 0; v < kPanelVectors; ++v) sums[v] = sums[v] + V::Load(values + at + v * V::kLanes);
  }
  for (int v = 1; v < kPanelVectors; ++v) sums[0] = sums[0] + sums[v];
  return AllOf(PackMask<T>{hn::IsFinite(sums[0].raw)});
}

template <class T>
void InstallSparseGemmFor(FloatKernels<T>& kernels) {
  kernels.multiply_sparse = MultiplySparse<T>;
  kernels.sum_is_finite = SumIsFinite<T>;
}

void InstallSparseGemm(SimdKernels& kernels) {
  InstallSparseGemmFor(kernels.f32);
  InstallSparseGemmFor(kernels.f64);
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
