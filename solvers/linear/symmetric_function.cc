// The derivatives of a function of a symmetric matrix are those of its Taylor polynomial in the eigenvectors' basis,
// whose coefficients are divided differences of the function. That is Daleckii and Krein's formula.
#include <spool/graph/control/surrogate.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise/checks.h>
#include <spool/ops/factorisation.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>
#include <spool/solvers/iteration/closed_function.h>
#include <spool/solvers/matrix_functions.h>
#include <spool/transforms/custom_gradient.h>
#include <spool/transforms/jvp.h>

namespace spool {
namespace internal {
namespace {

// Zeros, whose first `order` derivatives are zero too, and whose next is an error.
Tensor Vanishing(const Tensor& x, int order) {
  const auto backward = [order](const Tensor& at, const Tensor&, const Tensor& g) {
    if (order > 0) return g * Vanishing(at, order - 1);
    return Requiring(Scalar(false), "MatrixFunction has no derivatives beyond the second", g);
  };
  return CustomGradient([](const Tensor& at) { return ZerosLike(at); }, backward)(x);
}

// A quantity of each eigenvalue, for entry [i, j] of a matrix.
struct AtBothEnds {
  explicit AtBothEnds(const Tensor& each) : i(Unsqueeze(each, -1)), j(Unsqueeze(each, -2)) {}

  Tensor Difference() const { return i - j; }
  Tensor Size() const { return Abs(i) + Abs(j); }

  Tensor i;
  Tensor j;
};

// Where differences would cancel, and derivatives stand in for them. Near 0, the eigenvalues give no scale to judge a
// gap by, so it must be short for the function.
Tensor AreClose(const AtBothEnds& x, const AtBothEnds& slope, const AtBothEnds& bend) {
  constexpr double kShort = 1e-4;
  const Tensor gap = x.Difference();
  const Tensor change = slope.Difference();
  const Tensor linear = Abs(change) + Abs(gap) * bend.Size() < kShort * slope.Size();
  const Tensor quadratic = Abs(change - 0.5 * gap * (bend.i + bend.j)) < kShort * kShort * Abs(change);
  return Abs(gap) <= kShort * x.Size() || (Abs(gap) <= kShort && (linear || quadratic));
}

Tensor TaylorPolynomial(const ClosedFunction& f, const Tensor& a, const EighResult& at) {
  const auto on_values = [&](const Tensor& values) { return Reshape(f(Flatten(values)), values.shape()); };
  const auto slopes = [&](const Tensor& values) { return Jvp(on_values, values, OnesLike(values)).tangent; };
  const auto [first, second] = Jvp(slopes, at.values, OnesLike(at.values));
  const Tensor values = on_values(at.values);
  const AtBothEnds x(at.values);
  const AtBothEnds slope(first);
  const AtBothEnds bend(second);

  const Tensor close = AreClose(x, slope, bend);
  const Tensor gap = Where(close, 1, x.Difference());
  // The divided differences at [i, j], and at [i, i, j].
  const Tensor once = Where(close, (slope.i + slope.j) / 2 - ChainProduct(x.Difference(), bend.Difference()) / 12,
                            AtBothEnds(values).Difference() / gap);
  const Tensor twice = Where(close, bend.i / 3 + bend.j / 6, (slope.i - once) / gap);

  const Tensor step = MatMul(MatMul(Transpose(at.vectors), a - StopGradient(a)), at.vectors);
  const Tensor linear = ChainProduct(once, step);
  const Tensor apart = MatMul(linear, step);
  const Tensor together = MatMul(ChainProduct(twice, step), step);
  const Tensor quadratic = Where(close, (together + Transpose(together)) / 2, (apart - Transpose(apart)) / gap);
  const Tensor terms = Eye(a.dim(-1), a.dtype()) * Unsqueeze(values, -1) + linear + quadratic + Vanishing(step, 2);
  return MatMul(MatMul(at.vectors, terms), Transpose(at.vectors));
}

}  // namespace
}  // namespace internal

Tensor MatrixFunction(const std::function<Tensor(const Tensor&)>& f, const Tensor& a) {
  using internal::TensorList;
  internal::PublicCall call("MatrixFunction", a);
  if (a.rank() < 2 || !IsFloating(a.dtype()) || a.dim(-1) != a.dim(-2))
    call.Refuse("needs square floating matrices, but got ", a);
  if (call.failed() || a.size() == 0) return call.failed() ? call.error() : a;

  const Tensor wide = Cast(a, DType::kF64);
  const Tensor symmetric = 0.5 * wide + 0.5 * Transpose(wide);
  const EighResult at = Eigh(StopGradient(symmetric));
  call.Require(at.values);
  const auto flat = [&](absl::Span<Tensor> values) { return TensorList{f(values[0])}; };
  const internal::ClosedFunction closed(call, flat, {at.values});
  if (!call.failed() && closed.results()[0] != at.values.spec())
    call.Refuse("its function must keep the shape of ", at.values, ", but gives ", closed.results()[0]);
  if (call.failed()) return call.error();

  const Tensor values = Reshape(closed.Frozen()(Flatten(at.values)), at.values.shape());
  const Tensor result = MatMul(at.vectors * Unsqueeze(values, -2), Transpose(at.vectors));
  const auto surrogate = [bare = closed.With({})](internal::TensorSpan all) {
    return TensorList{internal::TaylorPolynomial(bare.With(all.subspan(3)), all[0], {all[1], all[2]})};
  };
  const TensorList arguments = internal::Joined({{symmetric, at.values, at.vectors}, closed.parameters()});
  return Cast(internal::WithSurrogate(arguments, {result}, surrogate)[0], a.dtype());
}

}  // namespace spool
