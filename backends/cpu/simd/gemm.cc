// The matrix product, on one thread.
//
// A block of b is packed into panels that stay in the second-level cache. A few rows of a sweep across those panels,
// and each tile of c is summed in registers. a is read where it lies, one element broadcast at a time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spool/backends/cpu/simd/gemm.cc"
#include <hwy/foreach_target.h>
// Everything below is compiled once for each instruction set.
#include <spool/backends/cpu/simd/dispatch.h>
#include <spool/backends/cpu/simd/pack-inl.h>

#include <array>
#include <cstring>
#include <utility>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

// With kGemmTileRows rows, a tile takes 24 of 32 registers, or 12 of 16.
constexpr int kTileVectors = kManyRegisters ? 4 : 2;
template <class T>
constexpr int64_t kTileColumns = kTileVectors* Pack<T>::kLanes;

template <class T>
struct Tile {
  int64_t depth;
  int64_t columns;
  MatrixView<T> a;
  // Whole vectors can be read from each of its rows.
  const T* b;
  int64_t b_stride;
  T* c;
  int64_t c_stride;
  // What the product is added to, or null: c itself, or a bias, whose stride is 0.
  const T* addend;
  int64_t addend_stride;
};

template <class T, int kRows, int kVectors>
void MultiplyTile(const Tile<T>& tile) {
  using V = Pack<T>;
  V sums[kRows][kVectors];
  HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
    HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) sums[row][v] = 0;
  }
  const T* a = tile.a.data;
  const T* b = tile.b;
  const int64_t a_row = tile.a.row_stride;
  for (int64_t i = tile.depth; i > 0; --i, a += tile.a.column_stride, b += tile.b_stride) {
    V right[kVectors];
    HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) right[v] = V::Load(b + v * V::kLanes);
    HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
      const V left = V::Splat(a[row * a_row]);
      HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) sums[row][v] = MulAdd(left, right[v], sums[row][v]);
    }
  }

  constexpr int kLast = kVectors - 1;
  const int64_t last_lanes = tile.columns - kLast * V::kLanes;
  T* const c = tile.c;
  const int64_t c_stride = tile.c_stride;
  if (tile.addend != nullptr) {
    HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
      const T* addend = tile.addend + row * tile.addend_stride;
      HWY_UNROLL(4) for (int v = 0; v < kLast; ++v) sums[row][v] = sums[row][v] + V::Load(addend + v * V::kLanes);
      sums[row][kLast] = sums[row][kLast] + V::Load(addend + kLast * V::kLanes, last_lanes);
    }
  }
  HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
    HWY_UNROLL(4) for (int v = 0; v < kLast; ++v) sums[row][v].Store(c + row * c_stride + v * V::kLanes);
    sums[row][kLast].Store(c + row * c_stride + kLast * V::kLanes, last_lanes);
  }
}

// The tile function for r rows and v vectors is at (r - 1) * kTileVectors + v - 1.
template <class T, int... kIndex>
constexpr auto TileTable(std::integer_sequence<int, kIndex...>) {
  return std::array{MultiplyTile<T, kIndex / kTileVectors + 1, kIndex % kTileVectors + 1>...};
}

// Transposes a square of vectors. Each round of unzipping rotates the bits of an element's position by one.
template <class T>
HWY_INLINE void TransposeSquare([[maybe_unused]] Pack<T>* square) {
#if HWY_TARGET != HWY_SCALAR
  constexpr int64_t kLanes = Pack<T>::kLanes;
  const typename Pack<T>::Tag tag;
  HWY_UNROLL(4) for (int64_t round = 1; round < kLanes; round *= 2) {
    Pack<T> next[kLanes];
    HWY_UNROLL(8) for (int64_t i = 0; i < kLanes / 2; ++i) {
      next[i] = hn::ConcatEven(tag, square[2 * i + 1].raw, square[2 * i].raw);
      next[i + kLanes / 2] = hn::ConcatOdd(tag, square[2 * i + 1].raw, square[2 * i].raw);
    }
    HWY_UNROLL(16) for (int64_t i = 0; i < kLanes; ++i) square[i] = next[i];
  }
#endif
}

// Packs up to one vector's worth of columns whose own elements are adjacent.
template <class T>
void PackTransposed(const T* source, int64_t stride, int64_t depth, int64_t columns, T* panel, int64_t width) {
  using V = Pack<T>;
  V square[V::kLanes];
  int64_t row = 0;
  for (; columns >= V::kLanes && row + V::kLanes <= depth; row += V::kLanes) {
    HWY_UNROLL(16) for (int64_t i = 0; i < V::kLanes; ++i) square[i] = V::Load(source + i * stride + row);
    TransposeSquare(square);
    HWY_UNROLL(16) for (int64_t i = 0; i < V::kLanes; ++i) square[i].Store(panel + (row + i) * width);
  }
  for (; row < depth; row += V::kLanes) {
    HWY_UNROLL(16) for (int64_t i = 0; i < V::kLanes; ++i) {
      square[i] = i < columns ? V::Load(source + i * stride + row, depth - row, 0) : V(0);
    }
    TransposeSquare(square);
    HWY_UNROLL(16) for (int64_t i = 0; i < V::kLanes; ++i) {
      if (row + i < depth) square[i].Store(panel + (row + i) * width);
    }
  }
}

template <class T>
constexpr int64_t InWholeVectors(int64_t columns) {
  return (columns + Pack<T>::kLanes - 1) / Pack<T>::kLanes * Pack<T>::kLanes;
}

// Copies b [depth, columns] into a dense panel, whose rows are padded with zeros to whole vectors.
template <class T>
void PackPanel(MatrixView<T> b, int64_t depth, int64_t columns, T* panel) {
  using V = Pack<T>;
  const int64_t width = InWholeVectors<T>(columns);
  if (b.column_stride == 1) {
    for (int64_t row = 0; row < depth; ++row) {
      for (int64_t j = 0; j < columns; j += V::kLanes) {
        V::Load(b.At(row, j), columns - j, 0).Store(panel + row * width + j);
      }
    }
  } else if (b.row_stride == 1) {
    for (int64_t j = 0; j < columns; j += V::kLanes) {
      PackTransposed(b.At(0, j), b.column_stride, depth, columns - j, panel + j, width);
    }
  } else {
    for (int64_t row = 0; row < depth; ++row) {
      for (int64_t j = 0; j < width; ++j) panel[row * width + j] = j < columns ? *b.At(row, j) : 0;
    }
  }
}

template <class T>
void FinishRow(const Gemm<T>& p, int64_t row) {
  using V = Pack<T>;
  T* const c = p.c + row * p.c_stride;
  for (int64_t j = 0; j < p.n && p.row_bias != nullptr; j += V::kLanes) {
    (V::Load(c + j, p.n - j) + V::Splat(p.row_bias[row])).Store(c + j, p.n - j);
  }
  const void* const input = c;
  if (p.activation != nullptr) p.activation(p.n, c, &input);
}

// Multiplies all of a by a block of b that fits in the scratch space.
template <class T>
void MultiplyBlock(const Gemm<T>& p, bool finishes, T* scratch) {
  static constexpr auto kTiles = TileTable<T>(std::make_integer_sequence<int, kGemmTileRows * kTileVectors>());
  constexpr int64_t kFirstLevelBytes = 32 << 10;
  // Packing pays only if b is reused, and is spread too widely to stay in cache as it is.
  const bool b_in_place = p.b.column_stride == 1 && p.n % Pack<T>::kLanes == 0 &&
                          (p.m <= 2 * kGemmTileRows || p.k * p.b.row_stride * int64_t{sizeof(T)} <= kFirstLevelBytes);
  for (int64_t j = 0; j < p.n && !b_in_place; j += kTileColumns<T>) {
    PackPanel<T>({p.b.At(0, j), p.b.row_stride, p.b.column_stride}, p.k, std::min(kTileColumns<T>, p.n - j),
                 scratch + j * p.k);
  }

  // A transposed a has a cache line for each step of the sum. If several tiles need those, gather them once.
  const bool gather_a = p.a.row_stride == 1 && p.a.column_stride > kGemmTileRows && p.n > kTileColumns<T>;
  T gathered[kGemmBlockDepth * kGemmTileRows];
  Tile<T> tile = {};
  tile.depth = p.k;
  tile.c_stride = p.c_stride;
  tile.addend_stride = p.accumulate ? p.c_stride : 0;
  for (int64_t row = 0; row < p.m; row += kGemmTileRows) {
    const int64_t rows = std::min(kGemmTileRows, p.m - row);
    tile.a = {p.a.At(row, 0), p.a.row_stride, p.a.column_stride};
    if (gather_a && rows == kGemmTileRows) {
      for (int64_t i = 0; i < p.k; ++i) {
        std::memcpy(gathered + i * kGemmTileRows, tile.a.At(0, i), kGemmTileRows * sizeof(T));
      }
      tile.a = {gathered, 1, kGemmTileRows};
    }
    for (int64_t j = 0; j < p.n; j += kTileColumns<T>) {
      tile.columns = std::min(kTileColumns<T>, p.n - j);
      const int64_t width = InWholeVectors<T>(tile.columns);
      tile.b = b_in_place ? p.b.At(0, j) : scratch + j * p.k;
      tile.b_stride = b_in_place ? p.b.row_stride : width;
      tile.c = p.c + row * p.c_stride + j;
      tile.addend = p.accumulate ? tile.c : (p.bias != nullptr ? p.bias + j : nullptr);
      kTiles[(rows - 1) * kTileVectors + width / Pack<T>::kLanes - 1](tile);
    }
    for (int64_t i = 0; i < rows && finishes; ++i) FinishRow(p, row + i);
  }
}

template <class T>
void Multiply(const Gemm<T>& whole, T* scratch) {
  // Blocks of equal depth, so that none is too shallow to pay for its pass over c.
  const int64_t blocks = std::max<int64_t>((whole.k + kGemmBlockDepth - 1) / kGemmBlockDepth, 1);
  const int64_t depth = (whole.k + blocks - 1) / blocks;
  Gemm<T> block = whole;
  for (int64_t column = 0; column < whole.n; column += kGemmBlockColumns<T>) {
    block.n = std::min(kGemmBlockColumns<T>, whole.n - column);
    block.c = whole.c + column;
    block.bias = whole.bias != nullptr ? whole.bias + column : nullptr;
    for (int64_t i = 0; i < blocks; ++i) {
      block.k = std::min(depth, whole.k - i * depth);
      block.a.data = whole.a.At(0, i * depth);
      block.b.data = whole.b.At(i * depth, column);
      block.accumulate = whole.accumulate || i > 0;
      MultiplyBlock(block, i == blocks - 1 && (whole.row_bias != nullptr || whole.activation != nullptr), scratch);
    }
  }
}

void Install(SimdKernels& kernels) {
  kernels.f32.gemm = Multiply<float>;
  kernels.f64.gemm = Multiply<double>;
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::internal {

SPOOL_DISPATCH(AddGemm)

}  // namespace spool::internal
#endif
