// AroundAxis: how a kernel that works along one axis sees a shape.
#pragma once

#include <spool/abstract/shape.h>

namespace spool::internal {

// A shape seen as [outer, size, inner], around one of its axes.
struct AroundAxis {
  AroundAxis(const Shape& shape, int64_t axis)
      : outer(shape.First(axis).Product()), size(shape[axis]), inner(shape.From(axis + 1).Product()) {}

  int64_t outer;
  int64_t size;
  int64_t inner;
};

}  // namespace spool::internal
