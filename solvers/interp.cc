#include <spool/abstract/execution/public_call.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise/checks.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>
#include <spool/ops/slice.h>
#include <spool/solvers/interp.h>

#include <bit>

namespace spool {

Tensor Interp(const Tensor& x, const Tensor& knots, const Tensor& values) {
  internal::PublicCall call("Interp", x, knots, values);
  if (knots.rank() != 1 || knots.size() < 2 || values.dim(0) != knots.size())
    call.Refuse("needs a vector of two or more knots, and a value for each, but got ", knots, " and ", values);
  if (call.failed()) return call.error();

  // A binary search for the last interval that starts at or before x.
  const int64_t last = knots.size() - 2;
  Tensor interval = Zeros(x.shape(), DType::kI64);
  for (uint64_t stride = std::bit_floor(static_cast<uint64_t>(last)); stride > 0; stride /= 2) {
    const Tensor further = Minimum(interval + static_cast<int64_t>(stride), last);
    interval = Where(Take(knots, further) <= x, further, interval);
  }
  const Tensor rises = All(Slice(knots, 0, 0, -1) < Slice(knots, 0, 1, INT64_MAX));
  interval = internal::Requiring(rises, "the knots must rise strictly", interval);

  const Tensor start = Take(knots, interval);
  const Tensor fraction = Clip((x - start) / (Take(knots, interval + 1) - start), 0, 1);
  const Tensor weight = Reshape(fraction, x.shape().Then(Shape::Filled(values.rank() - 1, 1)));
  return (1 - weight) * Take(values, interval) + weight * Take(values, interval + 1);
}

}  // namespace spool
