// The inner loops of matrix products that are too small or too thin for panels.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spool/backends/cpu/simd/thin_gemm.cc"
#include <hwy/foreach_target.h>
// Everything below is compiled once for each instruction set.
#include <spool/backends/cpu/simd/dispatch.h>
#include <spool/backends/cpu/simd/pack-inl.h>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

// One vector of each of `rows` rows of c, of at most kRows. Only `lanes` of it are there.
template <int kRows, class T, class Tag>
HWY_INLINE void NarrowTile(const Gemm<T>& p, int64_t first_row, int64_t rows, int64_t column, int64_t lanes) {
  using V = Pack<T, Tag>;
  const T* a[kRows];
  V sums[kRows];
  HWY_UNROLL(8) for (int i = 0; i < kRows; ++i) {
    a[i] = p.a.At(first_row + std::min<int64_t>(i, rows - 1), 0);
    sums[i] = 0;
  }
  const T* b = p.b.data + column;
  for (int64_t left = p.k, step = 0; left > 0; --left, step += p.a.column_stride, b += p.b.row_stride) {
    const V right = V::Load(b, lanes, 0);
    HWY_UNROLL(8) for (int i = 0; i < kRows; ++i) sums[i] = MulAdd(V::Splat(a[i][step]), right, sums[i]);
  }
  T* const c = p.c + first_row * p.c_stride + column;
  if (p.accumulate) {
    HWY_UNROLL(8) for (int i = 0; i < kRows; ++i) {
      sums[i] = sums[i] + V::Load(c + std::min<int64_t>(i, rows - 1) * p.c_stride, lanes, 0);
    }
  } else if (p.bias != nullptr) {
    const V bias = V::Load(p.bias + column, lanes, 0);
    HWY_UNROLL(8) for (int i = 0; i < kRows; ++i) sums[i] = sums[i] + bias;
  }
  HWY_UNROLL(8) for (int i = 0; i < kRows; ++i) {
    if (i < rows) sums[i].Store(c + i * p.c_stride, lanes);
  }
}

template <class T, class Tag>
HWY_NOINLINE void NarrowColumn(const Gemm<T>& HWY_RESTRICT p, int64_t column, int64_t lanes) {
  int64_t row = 0;
  for (; p.m - row >= 8; row += 8) NarrowTile<8, T, Tag>(p, row, 8, column, lanes);
  if (p.m - row > 4) return NarrowTile<8, T, Tag>(p, row, p.m - row, column, lanes);
  if (p.m - row > 2) return NarrowTile<4, T, Tag>(p, row, p.m - row, column, lanes);
  if (p.m - row > 0) return NarrowTile<2, T, Tag>(p, row, p.m - row, column, lanes);
}

template <class T>
void MultiplyNarrow(const Gemm<T>& p) {
  using Tag = typename Pack<T>::Tag;
  constexpr int64_t kLanes = Pack<T>::kLanes;
  for (int64_t column = 0; column < p.n; column += kLanes) {
#if HWY_TARGET <= HWY_AVX3
    // Many processors work on half of such a vector twice as fast.
    if (p.n - column <= kLanes / 2) return NarrowColumn<T, hn::Half<Tag>>(p, column, p.n - column);
#endif
    NarrowColumn<T, Tag>(p, column, p.n - column);
  }
}

#if HWY_TARGET != HWY_SCALAR

// Adds the blocks of 128 bits of a vector together.
template <class Tag>
HWY_INLINE void StoreSumOfBlocks(Tag tag, hn::Vec<Tag> vector, hn::TFromD<Tag>* to) {
  if constexpr (hn::MaxLanes(Tag()) * sizeof(*to) == 16) {
    hn::StoreU(vector, tag, to);
  } else {
    const hn::Half<Tag> half;
    StoreSumOfBlocks(half, hn::Add(hn::LowerHalf(half, vector), hn::UpperHalf(half, vector)), to);
  }
}

#endif

// The sum of the lanes of each vector. Several share each shuffle, and `totals` has room for three more.
template <class T, int kCount>
HWY_INLINE void SumEach(const Pack<T> (&vectors)[kCount], T* totals) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < kCount; ++i) vectors[i].Store(totals + i);
#else
  const typename Pack<T>::Tag tag;
  const auto pair = [&](Pack<T> a, Pack<T> b) HWY_ATTR {
    return Pack<T>(hn::InterleaveLower(tag, a.raw, b.raw)) + hn::InterleaveUpper(tag, a.raw, b.raw);
  };
  HWY_UNROLL(8) for (int first = 0; first < kCount; first += 16 / sizeof(T)) {
    const auto at = [&](int i) HWY_ATTR { return vectors[std::min(first + i, kCount - 1)]; };
    const Pack<T> mixed = sizeof(T) == 8 ? pair(at(0), at(1)) : pair(pair(at(0), at(2)), pair(at(1), at(3)));
    StoreSumOfBlocks(tag, mixed.raw, totals + first);
  }
#endif
}

// The dot products of kRows rows of a with kColumns of b. Each is kSums sums, which keeps enough of them in flight.
template <class T, int kRows, int kColumns, int kSums>
HWY_INLINE void DotTile(const DotProducts<T>& p, int64_t first_row, int64_t first_column) {
  using V = Pack<T>;
  constexpr int kCount = kRows * kColumns;
  const T* a[kRows];
  HWY_UNROLL(4) for (int row = 0; row < kRows; ++row) a[row] = p.a + std::min(first_row + row, p.m - 1) * p.a_stride;
  const T* const b = p.b + first_column * p.b_stride;
  V sums[kSums][kCount];
  HWY_UNROLL(12) for (int i = 0; i < kSums * kCount; ++i) sums[i / kCount][i % kCount] = 0;
  const auto add = [&](int64_t at, V(&to)[kCount], int64_t lanes) HWY_ATTR {
    V right[kColumns];
    HWY_UNROLL(4) for (int j = 0; j < kColumns; ++j) right[j] = V::Load(b + j * p.b_stride + at, lanes, 0);
    HWY_UNROLL(4) for (int row = 0; row < kRows; ++row) {
      const V left = V::Load(a[row] + at, lanes, 0);
      HWY_UNROLL(4)
      for (int j = 0; j < kColumns; ++j) to[row * kColumns + j] = MulAdd(left, right[j], to[row * kColumns + j]);
    }
  };
  int64_t at = 0;
  for (; at + kSums * V::kLanes <= p.k; at += kSums * V::kLanes) {
    HWY_UNROLL(4) for (int sum = 0; sum < kSums; ++sum) add(at + sum * V::kLanes, sums[sum], V::kLanes);
  }
  for (; at < p.k; at += V::kLanes) add(at, sums[0], p.k - at);
  HWY_UNROLL(12)
  for (int i = kCount; i < kSums * kCount; ++i)
    sums[0][i % kCount] = sums[0][i % kCount] + sums[i / kCount][i % kCount];

  T totals[kCount + 3];
  SumEach(sums[0], totals);
  HWY_UNROLL(4) for (int row = 0; row < kRows; ++row) {
    if (first_row + row >= p.m) break;
    HWY_UNROLL(4) for (int j = 0; j < kColumns; ++j) {
      T& out = p.c[(first_row + row) * p.c_row_stride + (first_column + j) * p.c_column_stride];
      out = p.accumulate ? out + totals[row * kColumns + j] : totals[row * kColumns + j];
    }
  }
}

// A column's sums must not depend on the rows beside it, since threads share the rows.
template <class T, int kColumns, int kSums>
HWY_NOINLINE HWY_FLATTEN void DotRows(const DotProducts<T>& HWY_RESTRICT p, int64_t row, int64_t end, int64_t column) {
  for (; end - row > 2; row += 4) DotTile<T, 4, kColumns, kSums>(p, row, column);
  constexpr int kLast = kSums > 1 ? 1 : 2;
  for (; row < end; row += kLast) DotTile<T, kLast, kColumns, kSums>(p, row, column);
}

template <class T>
void MultiplyDots(const DotProducts<T>& p) {
  // Each few columns pass over the same rows, which had better stay in cache.
  const int64_t band = p.n <= 3 ? p.m : 4;
  for (int64_t row = 0; row < p.m; row += band) {
    const int64_t end = std::min(row + band, p.m);
    int64_t column = 0;
    for (; p.n - column >= 3 && p.n - column != 4; column += 3) DotRows<T, 3, 1>(p, row, end, column);
    for (; p.n - column >= 2; column += 2) DotRows<T, 2, 1>(p, row, end, column);
    if (column < p.n) (p.k <= 8 * Pack<T>::kLanes ? DotRows<T, 1, 1> : DotRows<T, 1, 3>)(p, row, end, column);
  }
}

template <class T>
void InstallFor(FloatKernels<T>& kernels) {
  kernels.multiply_narrow = MultiplyNarrow<T>;
  kernels.multiply_dots = MultiplyDots<T>;
}

void Install(SimdKernels& kernels) {
  InstallFor(kernels.f32);
  InstallFor(kernels.f64);
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::internal {

SPOOL_DISPATCH(AddThinGemm)

}  // namespace spool::internal
#endif
