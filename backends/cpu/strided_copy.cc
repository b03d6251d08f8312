#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/strided_copy.h>
#include <spool/base/platform/intrinsics.h>
#include <spool/base/small_vector.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

namespace spool::internal {
namespace {

// So many lines of the cache, one for each row, stay in the first level while a tile is copied.
constexpr int64_t kSide = 64;

// T is any type of the elements' size.
template <class T>
void CopyRun(const char* source, int64_t source_step, char* destination, int64_t destination_step, int64_t count) {
  constexpr int64_t kBytes = sizeof(T);
  const auto copy = [=](int64_t from_step, int64_t to_step) {
    SPOOL_UNROLL(4)
    for (int64_t i = 0; i < count; ++i) std::memcpy(destination + i * to_step, source + i * from_step, kBytes);
  };
  if (destination_step != kBytes) return copy(source_step, destination_step);
  if (source_step == 0) {
    T element;
    std::memcpy(&element, source, kBytes);
    if (count > 64 && element == T{}) return void(std::memset(destination, 0, count * kBytes));
    SPOOL_UNROLL(4)
    for (int64_t i = 0; i < count; ++i) std::memcpy(destination + i * kBytes, &element, kBytes);
    return;
  }
  // Compilers vectorise a copy whose steps they know.
  if (kBytes >= 4 && source_step == -kBytes) return copy(-kBytes, kBytes);
  if (kBytes == 4 && source_step == 2 * kBytes) return copy(2 * kBytes, kBytes);
  copy(source_step, kBytes);
}

// Rows of at least kPiece bytes that are too short to pay for calls of memcpy. The last piece overlaps the one before.
template <int64_t kPiece>
void CopyShortRows(int64_t rows, int64_t bytes, MatrixSide<const char> from, MatrixSide<char> to) {
  for (; rows > 0; --rows, from.data += from.row_step, to.data += to.row_step) {
    for (int64_t at = 0; at < bytes - kPiece; at += kPiece) std::memcpy(to.data + at, from.data + at, kPiece);
    std::memcpy(to.data + bytes - kPiece, from.data + bytes - kPiece, kPiece);
  }
}

void CopyRows(int64_t rows, int64_t bytes, MatrixSide<const char> from, MatrixSide<char> to) {
  if (from.row_step == bytes && to.row_step == bytes) return void(std::memcpy(to.data, from.data, rows * bytes));
  if (bytes == 2 || bytes == 4 || bytes == 8)
    return CopyElements(bytes, from.data, from.row_step, to.data, to.row_step, rows);
  if (bytes >= 32 && bytes <= 256) return CopyShortRows<32>(rows, bytes, from, to);
  if (bytes >= 8 && bytes < 32) return CopyShortRows<8>(rows, bytes, from, to);
  if (bytes >= 2 && bytes < 8) return CopyShortRows<2>(rows, bytes, from, to);
  for (int64_t row = 0; row < rows; ++row)
    std::memcpy(to.data + row * to.row_step, from.data + row * from.row_step, bytes);
}

// The source's columns are dense, and so are the destination's rows.
template <class T>
void CopyTransposed(const SimdKernels& simd, int64_t rows, int64_t columns, MatrixSide<const char> from,
                    MatrixSide<char> to) {
  const int64_t from_stride = from.column_step / int64_t{sizeof(T)};
  const int64_t to_stride = to.row_step / int64_t{sizeof(T)};
  const int64_t height = std::max(kSide, kSide * kSide / columns);
  const int64_t width = std::max(kSide, kSide * kSide / rows);
  for (int64_t row = 0; row < rows; row += height) {
    for (int64_t column = 0; column < columns; column += width) {
      simd.of<T>().transpose({reinterpret_cast<const T*>(from.data) + column * from_stride + row, from_stride,
                              std::min(width, columns - column), std::min(height, rows - row),
                              reinterpret_cast<T*>(to.data) + row * to_stride + column, to_stride});
    }
  }
}

template <class Byte>
MatrixSide<Byte> Turned(MatrixSide<Byte> side) {
  return {side.data, side.column_step, side.row_step};
}

// Steps are in bytes.
struct CopyAxis {
  int64_t size;
  int64_t from;
  int64_t to;
};

// The destination's innermost axis comes first. The second is the one that makes the best matrices with it.
void PlanCopy(const TensorSpec& spec, const Dims& from, const Dims& to, SmallVector<CopyAxis, kMaxRank + 2>& axes) {
  Axes order = Axes::Iota(spec.shape.size());
  std::ranges::sort(order, {}, [&](int64_t axis) { return to[axis]; });
  for (const int64_t axis : order) {
    const CopyAxis next{spec.shape[axis], from[axis] * SizeOf(spec.dtype), to[axis] * SizeOf(spec.dtype)};
    if (next.size == 1) continue;
    CopyAxis* const last = axes.empty() ? nullptr : axes.end() - 1;
    if (last != nullptr && next.from == last->from * last->size && next.to == last->to * last->size) {
      last->size *= next.size;
    } else {
      axes.emplace_back(next);
    }
  }
  while (axes.size() < 2) axes.emplace_back(CopyAxis{1, 0, 0});

  const auto reach = [](const CopyAxis& axis) { return axis.from != 0 ? std::abs(axis.from) : INT64_MAX; };
  CopyAxis* const nearest = std::ranges::min_element(axes.begin() + 1, axes.end(), {}, reach);
  if (reach(*nearest) < std::abs(axes[0].from)) {
    std::swap(axes[1], *nearest);
  } else if (axes[0].size * axes[1].size < 32) {
    std::swap(axes[1], *std::ranges::max_element(axes.begin() + 1, axes.end(), {}, &CopyAxis::size));
  }
}

}  // namespace

void CopyElements(int64_t element_bytes, const void* source, int64_t source_step, void* destination,
                  int64_t destination_step, int64_t count) {
  if (count == 0) return;
  const auto* from = static_cast<const char*>(source);
  auto* to = static_cast<char*>(destination);
  if (source_step == element_bytes && destination_step == element_bytes) {
    std::memcpy(to, from, count * element_bytes);
    return;
  }
  switch (element_bytes) {
    case 1: return CopyRun<uint8_t>(from, source_step, to, destination_step, count);
    case 2: return CopyRun<uint16_t>(from, source_step, to, destination_step, count);
    case 4: return CopyRun<uint32_t>(from, source_step, to, destination_step, count);
    case 8: return CopyRun<uint64_t>(from, source_step, to, destination_step, count);
    default: return CopyRun<std::array<uint64_t, 2>>(from, source_step, to, destination_step, count);
  }
}

void CopyMatrix(const SimdKernels& simd, int64_t element_bytes, int64_t rows, int64_t columns,
                MatrixSide<const char> from, MatrixSide<char> to) {
  if (rows <= 0 || columns <= 0) return;
  if (rows == 1) return CopyElements(element_bytes, from.data, from.column_step, to.data, to.column_step, columns);
  if (columns == 1 || (to.row_step == element_bytes && to.column_step != element_bytes)) {
    return CopyMatrix(simd, element_bytes, columns, rows, Turned(from), Turned(to));
  }
  if (to.column_step == element_bytes && from.column_step == element_bytes)
    return CopyRows(rows, columns * element_bytes, from, to);
  if (to.column_step == element_bytes && from.row_step == element_bytes && from.column_step != 0 &&
      (element_bytes == 4 || element_bytes == 8)) {
    return (element_bytes == 4 ? CopyTransposed<float> : CopyTransposed<double>)(simd, rows, columns, from, to);
  }

  int64_t width = from.row_step != 0 && std::abs(from.row_step) < std::abs(from.column_step) ? kSide : columns;
  if (columns < 16 && rows > columns) {
    std::swap(rows, columns);
    from = Turned(from);
    to = Turned(to);
    width = 4 * kSide;
  }
  for (int64_t column = 0; column < columns; column += width) {
    for (int64_t row = 0; row < rows; ++row) {
      CopyElements(element_bytes, from.data + row * from.row_step + column * from.column_step, from.column_step,
                   to.data + row * to.row_step + column * to.column_step, to.column_step,
                   std::min(width, columns - column));
    }
  }
}

void ConvertMatrix(const SimdKernels& simd, int64_t rows, int64_t columns, AnyMatrix from, AnyMatrix to) {
  const int64_t bytes = SizeOf(from.dtype);
  const auto copy = [&](int64_t height, int64_t width, AnyMatrix source, void* destination, int64_t stride) {
    CopyMatrix(simd, bytes, height, width,
               {static_cast<const char*>(source.data), source.row_stride * bytes, source.column_stride * bytes},
               {static_cast<char*>(destination), stride * bytes, bytes});
  };
  if (rows == 0 || columns == 0) return;
  if (from.dtype == to.dtype) return copy(rows, columns, from, to.data, to.row_stride);
  if (from.column_stride == 1) {
    if (from.row_stride == columns && to.row_stride == columns) columns *= std::exchange(rows, 1);
    for (int64_t row = 0; row < rows; ++row)
      simd.Convert(from.dtype, from.From(row, 0).data, to.dtype, to.From(row, 0).data, columns);
    return;
  }
  constexpr int64_t kTileSize = kSide * kSide / 2;
  alignas(64) char tile[kTileSize * 8];
  const int64_t width = std::min(columns, std::max(kSide, kTileSize / rows));
  const int64_t height = kTileSize / width;
  for (int64_t row = 0; row < rows; row += height) {
    for (int64_t column = 0; column < columns; column += width) {
      const int64_t down = std::min(height, rows - row);
      const int64_t across = std::min(width, columns - column);
      copy(down, across, from.From(row, column), tile, across);
      ConvertMatrix(simd, down, across, {tile, from.dtype, across, 1}, to.From(row, column));
    }
  }
}

void CopyStrided(const CpuDevice& device, const TensorSpec& spec, const void* source, const Dims& source_strides,
                 void* destination, const Dims& destination_strides) {
  constexpr int64_t kJobSize = 1 << 16;
  const int64_t size = spec.shape.Product();
  if (size == 0) return;
  SmallVector<CopyAxis, kMaxRank + 2> axes;
  PlanCopy(spec, source_strides, destination_strides, axes);
  const CopyAxis across = axes[0];
  const CopyAxis down = axes[1];
  const int64_t height = std::min(down.size, std::max(kSide, kJobSize / across.size));
  const int64_t width = std::min(across.size, std::max(kSide, kJobSize / height));
  const int64_t bands = (down.size + height - 1) / height;
  const int64_t strips = (across.size + width - 1) / width;
  device.ParallelFor(
      size / (across.size * down.size) * bands * strips, height * width + 32, [&](int64_t begin, int64_t end) {
        for (int64_t job = begin; job < end; ++job) {
          const int64_t column = strips > 1 ? job % strips * width : 0;
          const int64_t row = bands > 1 ? job / strips % bands * height : 0;
          const char* from = static_cast<const char*>(source) + row * down.from + column * across.from;
          char* to = static_cast<char*>(destination) + row * down.to + column * across.to;
          int64_t matrix = job / (strips * bands);
          for (size_t axis = 2; axis < axes.size(); matrix /= axes[axis++].size) {
            from += matrix % axes[axis].size * axes[axis].from;
            to += matrix % axes[axis].size * axes[axis].to;
          }
          CopyMatrix(device.simd(), SizeOf(spec.dtype), std::min(height, down.size - row),
                     std::min(width, across.size - column), {from, down.from, across.from}, {to, down.to, across.to});
        }
      });
}

}  // namespace spool::internal
