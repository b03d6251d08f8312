#include <spool/abstract/public_call.h>
#include <spool/ops/cast.h>
#include <spool/ops/math.h>
#include <spool/ops/norm.h>
#include <spool/ops/reduce.h>
#include <spool/ops/shape_rules.h>

namespace spool {
namespace {

Tensor RowMean(const Tensor& x) { return Mean(x, -1, {.keep_dims = true}); }

}  // namespace

Tensor LayerNorm(const Tensor& x, const Tensor& weight, const Tensor& bias, const LayerNormOptions& options) {
  internal::PublicCall call("LayerNorm", x);
  for (const Tensor* affine : {&weight, &bias}) {
    call.Allow(*affine);
    if (affine->defined() && affine->shape() != Shape(x.dim(-1))) {
      call.Refuse(x, " needs a weight and a bias of [", x.dim(-1), "], but got ", *affine);
    }
  }
  if (x.rank() == 0) call.Refuse("cannot normalise ", x, ", which has no axes");
  if (!(options.eps >= 0)) call.Refuse("eps must not be negative, but it is ", options.eps);
  if (const absl::Status status = internal::CheckFloating(x); !status.ok()) call.Fail(status);
  if (call.failed()) return call.error();

  const Tensor wide = Cast(x, Widened(x.dtype()));
  // The rounding of a large mean can exceed the spread around it. Centring again takes that error out.
  const Tensor rough = wide - RowMean(StopGradient(wide));
  const Tensor centred = rough - RowMean(rough);
  Tensor y = centred * Rsqrt(RowMean(Square(centred)) + options.eps);
  if (weight.defined()) y *= weight;
  if (bias.defined()) y += bias;
  return Cast(y, x.dtype());
}

}  // namespace spool
