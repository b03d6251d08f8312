// The inner loops of matrix products that are too small or too thin for panels.
// It has no guard: it is included once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/pack-inl.h>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

// kVectors of each of `rows` rows of c, of at most kRows. Only `lanes` of the last are there, but `stored` may be
// written. There are no registers for the offsets of more than 8 rows of a, so those must be adjacent.
template <int kRows, int kVectors, class T, class Tag>
HWY_INLINE void NarrowTile(const Gemm<T>& p, int64_t first_row, int64_t rows, int64_t column, int64_t lanes,
                           int64_t stored) {
  using V = Pack<T, Tag>;
  constexpr int kCount = kRows * kVectors;
  const auto load = [=](const T* row, int v)
                        HWY_ATTR { return V::Load(row + v * V::kLanes, v == kVectors - 1 ? lanes : V::kLanes, 0); };
  int64_t offsets[kRows];
  V sums[kCount];
  HWY_UNROLL(16)
  for (int i = 0; i < kRows; ++i) offsets[i] = kRows > 8 ? i : std::min<int64_t>(i, rows - 1) * p.a.row_stride;
  HWY_UNROLL(16) for (V& sum : sums) sum = 0;
  const T* b = p.b.data + column;
  const T* a = p.a.At(first_row, 0);
  for (int64_t left = p.k; left > 0; --left, a += p.a.column_stride, b += p.b.row_stride) {
    V right[kVectors];
    HWY_UNROLL(2) for (int v = 0; v < kVectors; ++v) right[v] = load(b, v);
    HWY_UNROLL(16)
    for (int i = 0; i < kCount; ++i) sums[i] = MulAdd(V::Splat(a[offsets[i / kVectors]]), right[i % kVectors], sums[i]);
  }
  T* const c = p.c + first_row * p.c_stride + column;
  if (p.accumulate || p.bias != nullptr) {
    const T* const addend = p.accumulate ? c : p.bias + column;
    const int64_t stride = p.accumulate ? p.c_stride : 0;
    HWY_UNROLL(16) for (int i = 0; i < kCount; ++i) {
      sums[i] = sums[i] + load(addend + std::min<int64_t>(i / kVectors, rows - 1) * stride, i % kVectors);
    }
  }
  HWY_UNROLL(16) for (int i = 0; i < kCount; ++i) {
    const int v = i % kVectors;
    if (i / kVectors < rows)
      sums[i].Store(c + i / kVectors * p.c_stride + v * V::kLanes, v == kVectors - 1 ? stored : V::kLanes);
  }
}

template <int kVectors, class T, class Tag>
HWY_NOINLINE HWY_FLATTEN void NarrowColumns(const Gemm<T>& HWY_RESTRICT p, int64_t column, int64_t lanes) {
  constexpr int64_t kLanes = Pack<T, Tag>::kLanes;
  int64_t row = 0;
  // Whole vectors are quicker to store. They may run on into rows that are still to be written.
  const int64_t width = (kVectors - 1) * kLanes + lanes;
  if (lanes >= kLanes || (p.c_stride == width && !p.accumulate)) {
    const int64_t overhang = std::max<int64_t>(kLanes - lanes, 0);
    if constexpr (kManyRegisters && kVectors == 1) {
      for (; p.a.row_stride == 1 && (p.m - row - 16) * width >= overhang; row += 16)
        NarrowTile<16, 1, T, Tag>(p, row, 16, column, lanes, kLanes);
    }
    for (; (p.m - row - 8) * width >= overhang; row += 8)
      NarrowTile<8, kVectors, T, Tag>(p, row, 8, column, lanes, kLanes);
  }
  for (; p.m - row > 4; row += 8) NarrowTile<8, kVectors, T, Tag>(p, row, p.m - row, column, lanes, lanes);
  if (p.m - row > 2) return NarrowTile<4, kVectors, T, Tag>(p, row, p.m - row, column, lanes, lanes);
  if (p.m - row > 0) NarrowTile<2, kVectors, T, Tag>(p, row, p.m - row, column, lanes, lanes);
}

// A product this shallow keeps b in registers, and only waits for its stores.
template <class T, int kDepth, int kVectors>
HWY_NOINLINE void ShallowColumns(const Gemm<T>& HWY_RESTRICT p, int64_t first_row, int64_t end_row, int64_t column) {
  using V = Pack<T>;
  const auto lanes = [left = p.n - column](int v) { return v < kVectors - 1 ? V::kLanes : left - v * V::kLanes; };
  V right[kVectors][kDepth];
  V bias[kVectors];
  HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) {
    const int64_t at = column + v * V::kLanes;
    for (int i = 0; i < kDepth; ++i) right[v][i] = V::Load(p.b.data + i * p.b.row_stride + at, lanes(v), 0);
    bias[v] = p.bias != nullptr ? V::Load(p.bias + at, lanes(v), 0) : V(0);
  }
  const MatrixView<T> a = p.a;
  T* c = p.c + first_row * p.c_stride + column;
  for (int64_t row = first_row, stride = p.c_stride; row < end_row; ++row, c += stride) {
    V left[kDepth];
    for (int i = 0; i < kDepth; ++i) left[i] = V::Splat(*a.At(row, i));
    HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) {
      V sum = left[0] * right[v][0];
      if (kDepth == 2) sum = MulAdd(left[kDepth - 1], right[v][kDepth - 1], sum);
      (sum + bias[v]).Store(c + v * V::kLanes, lanes(v));
    }
  }
}

template <class T, int kDepth>
void MultiplyShallow(const Gemm<T>& p) {
  constexpr int64_t kLanes = Pack<T>::kLanes;
  // A band of rows is finished before the next, so that memory is written nearly in order.
  const int64_t band = p.n <= 4 * kLanes ? p.m : 16;
  for (int64_t row = 0; row < p.m; row += band) {
    const int64_t end = std::min(row + band, p.m);
    int64_t column = 0;
    for (; p.n - column > 3 * kLanes; column += 4 * kLanes) ShallowColumns<T, kDepth, 4>(p, row, end, column);
    for (; p.n - column > kLanes; column += 2 * kLanes) ShallowColumns<T, kDepth, 2>(p, row, end, column);
    if (column < p.n) ShallowColumns<T, kDepth, 1>(p, row, end, column);
  }
}

template <class T>
void MultiplyNarrow(const Gemm<T>& p) {
  if (p.k > 0 && p.k <= 2 && !p.accumulate) return p.k == 1 ? MultiplyShallow<T, 1>(p) : MultiplyShallow<T, 2>(p);
  using Tag = typename Pack<T>::Tag;
  constexpr int64_t kLanes = Pack<T>::kLanes;
  int64_t column = 0;
  if constexpr (kManyRegisters) {
    for (; p.n - column > kLanes; column += 2 * kLanes) NarrowColumns<2, T, Tag>(p, column, p.n - column - kLanes);
  }
  for (; column < p.n; column += kLanes) {
#if HWY_TARGET <= HWY_AVX3
    // Many processors work on half of such a vector twice as fast.
    if (p.n - column <= kLanes / 2) return NarrowColumns<1, T, hn::Half<Tag>>(p, column, p.n - column);
#endif
    NarrowColumns<1, T, Tag>(p, column, p.n - column);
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

// Stores the sum of the lanes of each of four vectors, which share their shuffles.
template <class T>
HWY_INLINE void SumEach(Pack<T> a, Pack<T> b, Pack<T> c, Pack<T> d, T* totals) {
#if HWY_TARGET == HWY_SCALAR
  for (const Pack<T> vector : {a, b, c, d}) vector.Store(totals++);
#else
  const typename Pack<T>::Tag tag;
  const auto pair = [&](Pack<T> x, Pack<T> y) HWY_ATTR {
    return Pack<T>(hn::InterleaveLower(tag, x.raw, y.raw)) + hn::InterleaveUpper(tag, x.raw, y.raw);
  };
  StoreSumOfBlocks(tag, (sizeof(T) == 8 ? pair(a, b) : pair(pair(a, c), pair(b, d))).raw, totals);
  if (sizeof(T) == 8) StoreSumOfBlocks(tag, pair(c, d).raw, totals + 2);
#endif
}

// GCC would otherwise load it again for each use.
template <class T>
HWY_INLINE Pack<T> InRegister(Pack<T> x) {
#if HWY_ARCH_X86 && !HWY_COMPILER_MSVC && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  asm("" : "+v"(x.raw.raw));
#endif
  return x;
}

// The dot products of kRows rows of a, which are `apart`, with kColumns of b. Each is kSums sums, which keeps enough of
// them in flight.
template <class T, int kRows, int kColumns, int kSums>
HWY_INLINE void DotTile(const DotProducts<T>& p, int64_t first_row, int64_t apart, int64_t first_column) {
  using V = Pack<T>;
  constexpr int kCount = kRows * kColumns;
  const T* a[kRows];
  HWY_UNROLL(4)
  for (int row = 0; row < kRows; ++row) a[row] = p.a + std::min(first_row + row * apart, p.m - 1) * p.a_stride;
  const T* const b = p.b + first_column * p.b_stride;
  V sums[kSums * kCount];
  HWY_UNROLL(12) for (V& sum : sums) sum = 0;
  const auto add = [&](int64_t at, int sum, int64_t lanes) HWY_ATTR {
    V right[kColumns];
    HWY_UNROLL(4) for (int j = 0; j < kColumns; ++j) right[j] = InRegister(V::Load(b + j * p.b_stride + at, lanes, 0));
    HWY_UNROLL(4) for (int row = 0; row < kRows; ++row) {
      const V left = InRegister(V::Load(a[row] + at, lanes, 0));
      const int first = sum * kCount + row * kColumns;
      HWY_UNROLL(4) for (int j = 0; j < kColumns; ++j) sums[first + j] = MulAdd(left, right[j], sums[first + j]);
    }
  };
  int64_t at = 0;
  for (; at + kSums * V::kLanes <= p.k; at += kSums * V::kLanes) {
    HWY_UNROLL(4) for (int sum = 0; sum < kSums; ++sum) add(at + sum * V::kLanes, sum, V::kLanes);
  }
  HWY_UNROLL(4) for (int sum = 0; sum < kSums; ++sum, at += V::kLanes) {
    if (at < p.k) add(at, sum, p.k - at);
  }
  HWY_UNROLL(12) for (int i = kCount; i < kSums * kCount; ++i) sums[i % kCount] = sums[i % kCount] + sums[i];

  T totals[kCount + 3];
  HWY_UNROLL(3)
  for (int i = 0; i < kCount; i += 4)
    SumEach(sums[i], sums[(i + 1) % kCount], sums[(i + 2) % kCount], sums[(i + 3) % kCount], totals + i);
  HWY_UNROLL(4) for (int row = 0; row < kRows; ++row) {
    if (first_row + row * apart >= p.m) break;
    HWY_UNROLL(4) for (int j = 0; j < kColumns; ++j) {
      T& out = p.c[(first_row + row * apart) * p.c_row_stride + (first_column + j) * p.c_column_stride];
      out = p.accumulate ? out + totals[row * kColumns + j] : totals[row * kColumns + j];
    }
  }
}

// A column's sums must not depend on the rows beside it, since threads share the rows.
template <class T, int kColumns, int kSums>
HWY_NOINLINE HWY_FLATTEN void DotRows(const DotProducts<T>& HWY_RESTRICT p, int64_t row, int64_t end, int64_t column) {
  // Four long streams come from memory far faster than four neighbouring rows do. Three rows end the matrix.
  const int64_t quarter = end - row == 3 ? 1 : (end - row) / 4;
  for (int64_t i = 0; i < quarter; ++i) DotTile<T, 4, kColumns, kSums>(p, row + i, quarter, column);
  row += 4 * quarter;
  constexpr int kLast = kSums > 1 ? 1 : 2;
  for (; row < end; row += kLast) DotTile<T, kLast, kColumns, kSums>(p, row, 1, column);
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
void InstallThinGemmFor(FloatKernels<T>& kernels) {
  kernels.multiply_narrow = MultiplyNarrow<T>;
  kernels.multiply_dots = MultiplyDots<T>;
}

void InstallThinGemm(SimdKernels& kernels) {
  InstallThinGemmFor(kernels.f32);
  InstallThinGemmFor(kernels.f64);
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
