// RealArray: an argument or a result of a lifted function, whatever its C++ type.
#pragma once

#include <spool/abstract/shape.h>
#include <spool/base/pool.h>
#include <spool/scalar/real_number.h>

#include <absl/status/status.h>
#include <absl/types/span.h>

namespace spool::internal {

struct RealArray {
  Shape shape;
  // In row-major order.
  PooledVector<Real> elements;
};

// Calls a function, whose type only this knows, and appends its results. It fails if an argument does not fit.
using RealInvoker = absl::Status (*)(const void* function, absl::Span<const RealArray> arguments,
                                     PooledVector<RealArray>& results);

// What a parameter takes. A size of -1 is free, up to the most that follows it, if that is not -1 too.
struct RealParameter {
  enum Form : uint8_t { kScalar, kVector, kMatrix };

  absl::Status Check(const Shape& shape, size_t position) const;

  Form form;
  int64_t rows = -1;
  int64_t most_rows = -1;
  int64_t columns = -1;
  int64_t most_columns = -1;
};

}  // namespace spool::internal
