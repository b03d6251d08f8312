// Transposes a matrix in small tiles. It only moves bits, so it serves any dtype of the same size.
// It has no guard: it is included once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/pack-inl.h>
#include <spool/base/platform/intrinsics.h>

#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR

// The elements in 128 bits. Shuffles within those are cheap, and the loads do the rest of the work.
template <class T>
constexpr int64_t kQuad = 16 / sizeof(T);

// Block i of the vector comes from row(first + i * kQuad).
template <class Tag, class Row>
HWY_INLINE hn::Vec<Tag> LoadBlocks(Tag tag, const Row& row, int64_t first) {
  constexpr int64_t kLanes = hn::MaxLanes(Tag());
  if constexpr (kLanes == kQuad<hn::TFromD<Tag>>) {
    return hn::LoadU(tag, row(first));
  } else {
    return hn::Combine(tag, LoadBlocks(hn::Half<Tag>(), row, first + kLanes / 2),
                       LoadBlocks(hn::Half<Tag>(), row, first));
  }
}

// `blocks` are those of rows 0 to kQuad. The first `lanes` of each of the kQuad columns are stored.
template <class T, class Blocks>
HWY_INLINE void StoreColumns(const Blocks& blocks, T* to, int64_t to_stride, int64_t lanes) {
  using V = Pack<T>;
  const typename V::Tag tag;
  if constexpr (kQuad<T> == 2) {
    V(hn::InterleaveLower(tag, blocks[0], blocks[1])).Store(to, lanes);
    V(hn::InterleaveUpper(tag, blocks[0], blocks[1])).Store(to + to_stride, lanes);
  } else {
    const auto even_low = hn::InterleaveLower(tag, blocks[0], blocks[2]);
    const auto odd_low = hn::InterleaveLower(tag, blocks[1], blocks[3]);
    const auto even_high = hn::InterleaveUpper(tag, blocks[0], blocks[2]);
    const auto odd_high = hn::InterleaveUpper(tag, blocks[1], blocks[3]);
    V(hn::InterleaveLower(tag, even_low, odd_low)).Store(to, lanes);
    V(hn::InterleaveUpper(tag, even_low, odd_low)).Store(to + to_stride, lanes);
    V(hn::InterleaveLower(tag, even_high, odd_high)).Store(to + 2 * to_stride, lanes);
    V(hn::InterleaveUpper(tag, even_high, odd_high)).Store(to + 3 * to_stride, lanes);
  }
}

// A vector's worth of rows, and kColumns columns.
template <int64_t kColumns, class T, class Row>
HWY_INLINE void TransposeTile(const Row& row, T* to, int64_t to_stride, int64_t lanes) {
  const typename Pack<T>::Tag tag;
  typename Pack<T>::Vector blocks[kColumns / kQuad<T>][kQuad<T>];
  HWY_UNROLL(4) for (int64_t i = 0; i < kQuad<T>; ++i) {
    if constexpr (kColumns == kQuad<T>) {
      blocks[0][i] = LoadBlocks(tag, row, i);
    } else {
#if HWY_TARGET <= HWY_AVX3
      // Loading two blocks at once halves the loads. Highway has no shuffle of blocks.
      const hn::Half<typename Pack<T>::Tag> half;
      const hn::Repartition<uint32_t, typename Pack<T>::Tag> bits;
      const auto two_rows = [&](int64_t first) HWY_ATTR {
        return hn::BitCast(bits, hn::Combine(tag, hn::LoadU(half, row(first + kQuad<T>)), hn::LoadU(half, row(first))));
      };
      const auto low = two_rows(i);
      const auto high = two_rows(i + 2 * kQuad<T>);
      blocks[0][i] = hn::BitCast(tag, decltype(low){_mm512_shuffle_i32x4(low.raw, high.raw, 0x88)});
      blocks[1][i] = hn::BitCast(tag, decltype(low){_mm512_shuffle_i32x4(low.raw, high.raw, 0xDD)});
#endif
    }
  }
  HWY_UNROLL(2)
  for (int64_t i = 0; i < kColumns / kQuad<T>; ++i)
    StoreColumns(blocks[i], to + i * kQuad<T> * to_stride, to_stride, lanes);
}

// There are at least kColumns columns. The last tiles overlap those before them, so that all are whole.
template <int64_t kColumns, class T>
HWY_NOINLINE HWY_FLATTEN void TransposeInTilesOf(const Transposition<T>& HWY_RESTRICT t) {
  constexpr int64_t kLanes = Pack<T>::kLanes;
  if (t.rows < kLanes) {
    const T* rows[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) rows[i] = t.from + std::min(i, t.rows - 1) * t.from_stride;
    for (int64_t next = 0; next < t.columns; next += kColumns) {
      const int64_t column = std::min(next, t.columns - kColumns);
      TransposeTile<kColumns>([&](int64_t i) { return rows[i] + column; }, t.to + column * t.to_stride, t.to_stride,
                              t.padded ? kLanes : t.rows);
    }
    return;
  }
  const auto tile = [&](int64_t next_row, int64_t next_column) HWY_ATTR {
    const int64_t row = std::min(next_row, t.rows - kLanes);
    const int64_t column = std::min(next_column, t.columns - kColumns);
    const T* from = t.from + row * t.from_stride + column;
    TransposeTile<kColumns>([&](int64_t i) { return from + i * t.from_stride; }, t.to + column * t.to_stride + row,
                            t.to_stride, kLanes);
  };
  // The side whose lines lie further apart is walked along them, a few at a time. The next few are fetched meanwhile,
  // since they are often too short for the processor to notice.
  constexpr int64_t kLine = 64 / sizeof(T);
  const bool cached = t.rows * t.from_stride + t.columns * t.to_stride <= 8192;
  if (t.to_stride > t.from_stride) {
    for (int64_t column = 0; column < t.columns; column += kColumns) {
      for (int64_t row = 0; row < t.rows; row += kLanes) {
        tile(row, column);
        if (cached || row % kLine != 0) continue;
        HWY_UNROLL(8)
        for (int64_t i = 0; i < kColumns; ++i) PrefetchLine(t.to + (column + kColumns + i) * t.to_stride + row);
      }
    }
  } else {
    for (int64_t row = 0; row < t.rows; row += kLanes) {
      for (int64_t column = 0; column < t.columns; column += kColumns) {
        tile(row, column);
        if (cached || column % kLine != 0) continue;
        HWY_UNROLL(16)
        for (int64_t i = 0; i < kLanes; ++i) PrefetchLine(t.from + (row + kLanes + i) * t.from_stride + column);
      }
    }
  }
}

template <class T>
HWY_INLINE void TransposeInTiles(const Transposition<T>& t) {
  constexpr int64_t kWide = (HWY_TARGET <= HWY_AVX3 ? 2 : 1) * kQuad<T>;
  t.columns >= kWide ? TransposeInTilesOf<kWide>(t) : TransposeInTilesOf<kQuad<T>>(t);
}

// For two or three dense columns, and at least a vector's worth of rows.
template <class T>
HWY_INLINE void Deinterleave(const Transposition<T> t) {
  using V = Pack<T>;
  V columns[3];
  for (int64_t next = 0; next < t.rows; next += V::kLanes) {
    const int64_t row = std::min(next, t.rows - V::kLanes);
    if (t.columns == 2) {
      hn::LoadInterleaved2(typename V::Tag(), t.from + 2 * row, columns[0].raw, columns[1].raw);
    } else {
      hn::LoadInterleaved3(typename V::Tag(), t.from + 3 * row, columns[0].raw, columns[1].raw, columns[2].raw);
      columns[2].Store(t.to + 2 * t.to_stride + row);
    }
    columns[0].Store(t.to + row);
    columns[1].Store(t.to + t.to_stride + row);
  }
}

// For two to four rows of at least a vector each, which become dense columns.
template <class T>
HWY_INLINE void Interleave(const Transposition<T> t) {
  using V = Pack<T>;
  const typename V::Tag tag;
  for (int64_t next = 0; next < t.columns; next += V::kLanes) {
    const int64_t column = std::min(next, t.columns - V::kLanes);
    const auto row = [&](int64_t i) HWY_ATTR { return V::Load(t.from + i * t.from_stride + column).raw; };
    if (t.rows == 2) hn::StoreInterleaved2(row(0), row(1), tag, t.to + 2 * column);
    if (t.rows == 3) hn::StoreInterleaved3(row(0), row(1), row(2), tag, t.to + 3 * column);
    if (t.rows == 4) hn::StoreInterleaved4(row(0), row(1), row(2), row(3), tag, t.to + 4 * column);
  }
}

#endif

template <class T>
HWY_FLATTEN void Transpose(const Transposition<T>& t) {
  constexpr int64_t kLanes = Pack<T>::kLanes;
  const int64_t whole = t.padded ? t.rows / kLanes * kLanes : t.rows;
#if HWY_TARGET != HWY_SCALAR
  if ((t.columns == 2 || t.columns == 3) && t.from_stride == t.columns && t.rows >= kLanes && whole == t.rows)
    return Deinterleave(t);
  if (t.rows >= 2 && t.rows <= 4 && t.to_stride == t.rows && t.columns >= kLanes && whole == t.rows)
    return Interleave(t);
  if (t.columns >= kQuad<T>) {
    if (whole > 0) TransposeInTiles<T>({t.from, t.from_stride, whole, t.columns, t.to, t.to_stride});
    if (whole == t.rows) return;
    return TransposeInTiles<T>(
        {t.from + whole * t.from_stride, t.from_stride, t.rows - whole, t.columns, t.to + whole, t.to_stride, true});
  }
#endif
  const auto [from, from_stride, rows, columns, first, to_stride, padded] = t;
  for (int64_t column = 0; column < columns; ++column) {
    T* const to = first + column * to_stride;
    if (whole < rows) Pack<T>(0).Store(to + whole);
    HWY_UNROLL(4)
    for (int64_t row = 0; row < rows; ++row) std::memcpy(to + row, from + row * from_stride + column, sizeof(T));
  }
}

void InstallTranspose(SimdKernels& kernels) {
  kernels.f32.transpose = Transpose<float>;
  kernels.f64.transpose = Transpose<double>;
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
