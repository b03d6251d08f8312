#include <spool/abstract/tensors/memory_order.h>

#include <algorithm>
#include <cstdlib>

namespace spool::internal {

bool IsBroadcast(const Shape& shape, const Dims& strides) {
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (strides[axis] == 0 && shape[axis] > 1) return true;
  }
  return false;
}

Axes OrderOf(const Shape& shape, const Dims& strides) {
  Axes order = Axes::Iota(shape.size());
  if (AreDense(shape, strides) || IsBroadcast(shape, strides)) return order;
  std::ranges::sort(order, {}, [&](int64_t axis) {
    return std::pair(shape[axis] == 1 ? INT64_MIN : -std::abs(strides[axis]), axis);
  });
  return order;
}

Axes OrderWithout(const Axes& order, const Axes& dropped) {
  Axes rest;
  for (const int64_t axis : order) {
    if (dropped.Contains(axis)) continue;
    rest.push_back(axis - std::ranges::count_if(dropped, [&](int64_t other) { return other < axis; }));
  }
  return rest;
}

Dims StridesIn(const Shape& shape, const Axes& order) {
  const Dims dense = DenseStrides(shape.Permuted(order));
  Dims strides = dense;
  for (int i = 0; i < order.size(); ++i) strides[order[i]] = dense[i];
  return strides;
}

bool LieAlike(const Shape& shape, const Dims& a, const Dims& b) {
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && a[axis] != b[axis]) return shape.Contains(0);
  }
  return true;
}

}  // namespace spool::internal
