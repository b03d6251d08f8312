// How a GPU's arrays lie in memory.
#pragma once

#include <spool/abstract/tensors/memory_order.h>
#include <spool/backends/cuda/array.h>

namespace spool::internal::cuda {

inline Axes OrderOf(const Array& array) { return internal::OrderOf(array.shape, array.strides); }
// That of the first of the arrays that has `shape` without being broadcast, or else row-major.
Axes OrderOf(absl::Span<const Array> arrays, const Shape& shape);

inline bool LiesIn(const Array& array, const Axes& order) { return array.Permuted(order).dense(); }

// Row-major, but long rows of f16 or bf16 start 16 bytes apart, as tensor cores and packs need.
Dims AlignedRows(const TensorSpec& spec);

// Whether 32-bit indices reach all of it, with room to spare for the steps of a loop.
inline bool IsSmall(const Array& array) { return std::max(array.size(), array.extent()) < int64_t{1} << 30; }

}  // namespace spool::internal::cuda
