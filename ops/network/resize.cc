#include <spool/abstract/execution/deferral.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/network/windows.h>
#include <spool/ops/resize.h>
#include <spool/ops/shape_rules.h>

#include <algorithm>

namespace spool {
namespace {

Tensor Nearest(const Tensor& x, int axis, int64_t size) {
  // In f32, as PyTorch has it: the rounding decides which entry is taken.
  const float ratio = static_cast<float>(x.dim(axis)) / static_cast<float>(size);
  return Take(x, Minimum(Cast(Arange(size, DType::kF32) * ratio, DType::kI64), x.dim(axis) - 1), axis);
}

Tensor Interpolated(const Tensor& x, int axis, int64_t size) {
  const int64_t last = x.dim(axis) - 1;
  const double ratio = static_cast<double>(x.dim(axis)) / static_cast<double>(size);
  const Tensor position = Clip((Arange(size, DType::kF64) + 0.5) * ratio - 0.5, 0, last);
  const Tensor below = Cast(position, DType::kI64);
  const Tensor share = Reshape(Cast(position - below, x.dtype()), Shape::Filled(x.rank() - axis, 1).With(0, size));
  return internal::Fused([&] {
    // An entry with no share adds nothing, even if it is infinite.
    return ChainProduct(1 - share, Take(x, below, axis)) + ChainProduct(share, Take(x, Minimum(below + 1, last), axis));
  });
}

}  // namespace

Tensor Resize(const Tensor& x, const Dims& size, const ResizeOptions& options) {
  internal::PublicCall call("Resize", x);
  const Dims sizes = internal::ForEachSpatialAxis(size, x.rank() - 2);
  const bool linear = options.mode == ResizeMode::kLinear;
  if (x.rank() < 3 || sizes.size() != x.rank() - 2) {
    call.Refuse("needs [batch, channel, ...] with a size for each spatial axis, but got ", x, " and ", size);
  } else if (x.shape().From(2).Contains(0) || sizes.Contains(0) ||
             !internal::CheckShape(x.shape().First(2).Then(sizes)).ok()) {
    call.Refuse("cannot resize ", x, " to ", size);
  }
  if (linear && x.dtype() != DType::kU8) call.Check(internal::CheckFloating(x));
  if (call.failed()) return call.error();

  Tensor y = linear ? Cast(x, Promote(x.dtype(), DType::kF32)) : x;
  // The last axis goes an element at a time, and so had better go while the image is small.
  const bool grows = sizes.Product() > x.shape().From(2).Product();
  for (int i = 2; i < x.rank() && !CarriesError(y); ++i) {
    const int axis = grows ? x.rank() + 1 - i : i;
    if (sizes[axis - 2] != x.dim(axis)) y = (linear ? Interpolated : Nearest)(y, axis, sizes[axis - 2]);
  }
  return Cast(linear && x.dtype() == DType::kU8 ? Floor(y + 0.5) : y, x.dtype());
}

}  // namespace spool
