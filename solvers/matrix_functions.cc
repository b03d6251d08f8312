#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/graph/control_flow.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise/checks.h>
#include <spool/ops/factorisation.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/reduce.h>
#include <spool/ops/slice.h>
#include <spool/solvers/iteration/closed_function.h>
#include <spool/solvers/matrix_functions.h>
#include <spool/transforms/custom_gradient.h>

#include <algorithm>
#include <cmath>

namespace spool {
namespace {

using internal::kKeep;
using internal::PublicCall;

// Checks the matrices, and has `f` compute on them in f64.
Tensor OnMatrices(const char* function, const Tensor& a, bool square, absl::FunctionRef<Tensor(const Tensor&)> f) {
  PublicCall call(function, a);
  if (a.rank() < 2 || !IsFloating(a.dtype()) || (square && a.dim(-1) != a.dim(-2)))
    call.Refuse(square ? "needs square floating matrices, but got " : "needs floating matrices, but got ", a);
  if (call.failed()) return call.error();
  return a.size() == 0 ? Transpose(a) : Cast(f(Cast(a, DType::kF64)), a.dtype());
}

// The symmetric part for a parity of 1, and the skew part for -1.
Tensor PartOf(const Tensor& a, int parity) { return 0.5 * (a + parity * Transpose(a)); }

// The x for which s x + x s is that part of g, for a symmetric s. It divides by sums of eigenvalues, and not by gaps.
Tensor SolveLyapunov(const Tensor& s, const Tensor& g, int parity) {
  const auto forward = [parity](const Tensor& matrix, const Tensor& right) {
    const EighResult e = Eigh(matrix);
    const Tensor turned = PartOf(MatMul(MatMul(Transpose(e.vectors), right), e.vectors), parity);
    const Tensor solved = ChainProduct(turned, 1 / (Unsqueeze(e.values, -1) + Unsqueeze(e.values, -2)));
    return MatMul(MatMul(e.vectors, solved), Transpose(e.vectors));
  };
  const auto backward = [parity](const Tensor& matrix, const Tensor&, const Tensor& x, const Tensor& cotangent) {
    const Tensor u = SolveLyapunov(matrix, cotangent, parity);
    return std::tuple(-2 * PartOf(MatMul(u, Transpose(x)), 1), u);
  };
  return CustomGradient(forward, backward)(s, g);
}

// Pade's approximant of degree 13, which Higham shows to be exact in f64 up to a 1-norm of 5.37.
Tensor PadeExp(const Tensor& a) {
  constexpr int kDegree = 13;
  double b[kDegree + 1] = {1};
  for (int k = 1; k <= kDegree; ++k) b[k] = b[k - 1] * (kDegree - k + 1) / (k * (2 * kDegree - k + 1));
  const Tensor a2 = MatMul(a, a);
  const Tensor a4 = MatMul(a2, a2);
  const Tensor a6 = MatMul(a4, a2);
  const auto every_other = [&](const double* c) {
    return MatMul(a6, c[12] * a6 + c[10] * a4 + c[8] * a2) + c[6] * a6 + c[4] * a4 + c[2] * a2 +
           c[0] * Eye(a.dim(-1), a.dtype());
  };
  const Tensor even = every_other(b);
  const Tensor odd = MatMul(a, every_other(b + 1));
  return OpCall(ops::kSolve, even - odd, even + odd).Set(attr::kStrict, false).Run();
}

// Runs `solve` with `b` as matrices.
Tensor OnColumns(const char* function, const Tensor& a, const Tensor& b,
                 absl::FunctionRef<Tensor(const Tensor&)> solve) {
  PublicCall call(function, a, b);
  const bool vectors = b.rank() == 1 || (a.rank() > 1 && b.shape() == a.shape().First(a.rank() - 1));
  if (b.dim(vectors ? -1 : -2) != a.dim(-2) || b.dtype() != a.dtype()) call.Refuse("cannot solve ", a, " for ", b);
  if (call.failed()) return call.error();
  return vectors ? Squeeze(solve(Unsqueeze(b, -1)), -1) : solve(b);
}

}  // namespace

Tensor MatrixExp(const Tensor& given) {
  return OnMatrices("MatrixExp", given, /*square=*/true, [](const Tensor& a) {
    // The derivative is exact up to a norm of 4.74.
    const Tensor norm = Max(Sum(Abs(StopGradient(a)), -2, kKeep), -1, kKeep);
    const Tensor halvings = Where(IsFinite(norm), Maximum(Ceil(Log2(norm / 4.74)), 0), 0);
    using Power = std::pair<Tensor, Tensor>;
    const auto square = [](const Power& p) {
      const Tensor goes_on = p.second > 0;
      const Tensor factor = Where(goes_on, p.first, 0);
      return Power(Where(goes_on, MatMul(factor, factor), p.first), p.second - 1);
    };
    return While([](const Power& p) { return Any(p.second > 0); }, square,
                 Power(PadeExp(a * Pow(2, -halvings)), halvings))
        .first;
  });
}

Tensor MatrixSqrt(const Tensor& a) {
  const double rounding = static_cast<double>(a.dim(-1)) * internal::EpsilonOf(a.dtype());
  const auto forward = [rounding](const Tensor& matrix) {
    const EighResult e = Eigh(matrix);
    const Tensor fit = !(e.values < -4 * rounding * Max(Abs(e.values), -1, kKeep));
    const Tensor roots = internal::Requiring(fit, "the matrix has a negative eigenvalue", Sqrt(Maximum(e.values, 0)));
    return MatMul(e.vectors * Unsqueeze(roots, -2), Transpose(e.vectors));
  };
  const auto backward = [](const Tensor&, const Tensor& root, const Tensor& g) { return SolveLyapunov(root, g, 1); };
  return OnMatrices("MatrixSqrt", a, /*square=*/true, CustomGradient(forward, backward));
}

Tensor NearestRotation(const Tensor& a) {
  const auto forward = [](const Tensor& matrix) {
    const SvdResult d = Svd(matrix);
    const Tensor reflects = Unsqueeze(Det(MatMul(d.u, d.vt)) < 0, -1) && Arange(matrix.dim(-1)) == matrix.dim(-1) - 1;
    return MatMul(Where(Unsqueeze(reflects, -2), -d.u, d.u), d.vt);
  };
  // The matrix is r s for a symmetric s, and stays so as r turns.
  const auto backward = [](const Tensor& matrix, const Tensor& r, const Tensor& g) {
    return 2 * MatMul(r, SolveLyapunov(MatMul(Transpose(r), matrix), MatMul(Transpose(r), g), -1));
  };
  return OnMatrices("NearestRotation", a, /*square=*/true, CustomGradient(forward, backward));
}

Tensor Pinv(const Tensor& a, const PinvOptions& options) {
  PublicCall call("Pinv", a);
  const double longer = static_cast<double>(std::max(a.dim(-1), a.dim(-2)));
  const double tolerance = options.relative_tolerance.value_or(longer * internal::EpsilonOf(Widened(a.dtype())));
  if (tolerance < 0 || std::isnan(tolerance))
    return call.Refuse("relative_tolerance must not be negative, but it is ", tolerance);
  const auto forward = [tolerance](const Tensor& matrix) {
    const SvdResult d = Svd(matrix);
    const Tensor inverses = Where(d.s <= tolerance * Slice(d.s, -1, 0, 1), 0, 1 / d.s);
    return MatMul(Transpose(d.vt) * Unsqueeze(inverses, -2), Transpose(d.u));
  };
  // Golub and Pereyra's formula. The products are ordered so that none is square in the longer side.
  const auto backward = [](const Tensor& matrix, const Tensor& inverse, const Tensor& cotangent) {
    const bool wide = matrix.dim(-2) < matrix.dim(-1);
    const auto tall = [wide](const Tensor& x) { return wide ? Transpose(x) : x; };
    const Tensor m = tall(matrix);
    const Tensor p = tall(inverse);
    const Tensor pt = Transpose(p);
    const Tensor g = tall(cotangent);
    const Tensor left = MatMul(Transpose(g), MatMul(p, pt));
    const Tensor right = MatMul(pt, MatMul(p, Transpose(g)));
    return tall(left - MatMul(m, MatMul(p, left)) + right - MatMul(right, MatMul(p, m)) - MatMul(pt, MatMul(g, pt)));
  };
  return OnMatrices("Pinv", a, /*square=*/false, CustomGradient(forward, backward));
}

Tensor Lstsq(const Tensor& a, const Tensor& b, const PinvOptions& options) {
  return OnColumns("Lstsq", a, b, [&](const Tensor& columns) { return MatMul(Pinv(a, options), columns); });
}

Tensor CholeskySolve(const Tensor& factor, const Tensor& b) {
  return OnColumns("CholeskySolve", factor, b, [&](const Tensor& columns) {
    return SolveTriangular(Transpose(factor), SolveTriangular(factor, columns), {.upper = true});
  });
}

}  // namespace spool
