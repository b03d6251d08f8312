#include <spool/backends/cuda/layout.h>

#include <algorithm>

namespace spool::internal::cuda {

Axes OrderOf(absl::Span<const Array> arrays, const Shape& shape) {
  const auto* leader = std::ranges::find_if(
      arrays, [&](const Array& x) { return x.shape == shape && !IsBroadcast(x.shape, x.strides); });
  return leader != arrays.end() ? OrderOf(*leader) : Axes::Iota(shape.size());
}

Dims AlignedRows(const TensorSpec& spec) {
  constexpr int64_t kLongRow = 256;
  Shape padded = spec.shape;
  if (IsHalf(spec.dtype) && padded.size() > 1 && padded.back() > kLongRow) {
    padded.back() = (padded.back() + kPack - 1) / kPack * kPack;
  }
  return DenseStrides(padded);
}

}  // namespace spool::internal::cuda
