#include <spool/backends/cuda/layout.h>

#include <algorithm>

namespace spool::internal::cuda {
namespace {

bool IsBroadcast(const Array& array) {
  return std::ranges::any_of(Axes::Iota(array.rank()),
                             [&](int64_t axis) { return array.strides[axis] == 0 && array.shape[axis] > 1; });
}

}  // namespace

Axes OrderOf(const Array& array) {
  Axes order = Axes::Iota(array.rank());
  if (array.dense() || array.size() == 0 || IsBroadcast(array)) return order;
  std::ranges::sort(order, {}, [&](int64_t axis) {
    return std::pair(array.shape[axis] == 1 ? INT64_MIN : -std::abs(array.strides[axis]), axis);
  });
  return order;
}

Axes OrderOf(absl::Span<const Array> arrays, const Shape& shape) {
  const auto* leader =
      std::ranges::find_if(arrays, [&](const Array& x) { return x.shape == shape && !IsBroadcast(x); });
  return leader != arrays.end() ? OrderOf(*leader) : Axes::Iota(shape.size());
}

Axes ChannelsLast(int rank) { return Axes::Iota(rank).Without(1).Then(1); }

Dims StridesIn(const Shape& shape, const Axes& order) {
  const Dims dense = DenseStrides(shape.Permuted(order));
  Dims strides = dense;
  for (int i = 0; i < order.size(); ++i) strides[order[i]] = dense[i];
  return strides;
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
