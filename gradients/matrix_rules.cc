// The rules for factorisations, solvers and determinants.
#include <spool/abstract/op_call.h>
#include <spool/gradients/rule_tables.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/factorisation.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/rearrange.h>
#include <spool/ops/reduce.h>
#include <spool/ops/slice.h>

#include <cmath>

namespace spool::internal {
namespace {

using namespace ops;  // NOLINT(google-build-using-namespace): the table is easier to read without the prefix.

Tensor T(const Tensor& a) { return Transpose(a); }
// A vector as a matrix of one row, or of one column. Multiplying by these scales the columns, or the rows.
Tensor Row(const Tensor& v) { return Unsqueeze(v, -2); }
Tensor Column(const Tensor& v) { return Unsqueeze(v, -1); }
Tensor OnDiagonal(int64_t size) { return Eye(size, DType::kBool); }
Tensor Symmetric(const Tensor& a) { return 0.5 * (a + T(a)); }
Tensor Skew(const Tensor& a) { return 0.5 * (a - T(a)); }

// Which eigenvalues or singular values are equal to rounding. Any basis of their vectors is then as good as another, so
// a derivative that depends on it is NaN.
class Spectrum {
 public:
  // `has_null_space` says that singular values of zero also tie with those that the longer side of the matrix adds.
  Spectrum(const Tensor& values, bool singular, bool has_null_space) : values_(values) {
    const Tensor sizes = Abs(StopGradient(values));
    // They are computed in f64, to the precision of the largest, and each is then rounded to its dtype.
    const Tensor noise = 0x1p-42 * Largest(sizes);
    const Tensor rounding = std::ldexp(32.0, -SignificantBits(values.dtype())) * Maximum(Row(sizes), Column(sizes));
    tied_ = Abs(Row(values) - Column(values)) <= Column(noise) + rounding || OnDiagonal(values.dim(-1));
    count_ = Cast(Sum(tied_, -1), values.dtype());
    vanishing_ = sizes <= noise && singular && (count_ > 1 || has_null_space);
    unknown_ = Where(count_ > 1 || vanishing_, FullLike(sizes, NAN), 0);
  }

  // Element [i, j] of `a` over value j minus value i, or 0 where those are tied.
  Tensor OverGaps(const Tensor& a) const {
    return Where(tied_, 0, a / Where(tied_, 1, Row(values_) - Column(values_)));
  }
  // For each value, NaN if its vectors have no derivative, and 0 otherwise.
  const Tensor& unknown() const { return unknown_; }

  // The mean of `x` over each set of tied values. As at the kink of Abs, it is 0 for singular values of zero.
  Tensor Shared(const Tensor& x) const { return Where(vanishing_, 0, Sum(Where(tied_, Row(x), 0), -1) / count_); }

  // The cotangent `g` of the values, with NaN where it tells tied ones apart.
  Tensor Checked(const Tensor& g) const {
    const double tolerance = std::ldexp(1.0, -SignificantBits(g.dtype()) / 2);
    return Where(Abs(g - Shared(g)) > tolerance * Largest(Abs(g)), NAN, g);
  }
  // For each value, NaN if it has no derivative and its vector, a column of `g`, has a cotangent.
  Tensor Spoiled(const Tensor& g) const { return Sum(ChainProduct(g, Row(unknown_)), -2); }

 private:
  static Tensor Largest(const Tensor& x) { return x.dim(-1) > 0 ? Max(x, -1, {.keep_dims = true}) : x; }

  const Tensor& values_;
  Tensor tied_;
  Tensor count_;
  Tensor vanishing_;
  Tensor unknown_;
};

// a / b, but 0 where a is: vectors that have no cotangent take no harm from a value of zero.
Tensor Over(const Tensor& a, const Tensor& b) { return ChainProduct(a, Reciprocal(b)); }

void SolveRule(const Step& s, absl::Span<Tensor> cotangents) {
  cotangents[1] = OpCall(kSolve, T(s.a()), s.g()).Set(attr::kStrict, false).Run();
  if (s.needs(0)) cotangents[0] = -MatMul(cotangents[1], T(s.y()));
}

void SolveTriangularRule(const Step& s, absl::Span<Tensor> cotangents) {
  const bool upper = s.attr(attr::kUpper);
  cotangents[1] = SolveTriangular(T(s.a()), s.g(), {.upper = !upper});
  if (s.needs(0)) cotangents[0] = (upper ? Triu : Tril)(-MatMul(cotangents[1], T(s.y())), 0);
}

Tensor LogAbsDetRule(const Step& s) {
  const Tensor identity = BroadcastTo(Eye(s.a().dim(-1), s.dtype(0)), s.shape(0));
  return ChainProduct(Row(Column(s.g())), OpCall(kSolve, T(s.a()), identity).Set(attr::kStrict, false).Run());
}

// A cofactor is linear in each row but its own, so the derivative along g replaces one row at a time by that of g.
// Unlike the formula with an inverse, this holds for a singular matrix.
Tensor CofactorsRule(const Step& s) {
  const Tensor replaced = Column(OnDiagonal(s.a().dim(-1)));
  const Tensor variants = Where(replaced, Unsqueeze(s.g(), -3), Unsqueeze(s.a(), -3));
  return Sum(Where(replaced, 0, OpCall(kCofactors, variants).Run()), -3);
}

Tensor CholeskyRule(const Step& s) {
  const auto divided = [&](const Tensor& b) { return T(SolveTriangular(T(s.y()), b, {.upper = true})); };
  const Tensor inner = MatMul(T(s.y()), s.g());
  return Symmetric(divided(divided(0.5 * (Tril(inner) + Tril(inner, -1)))));
}

// Columns past the first k do not affect q: they are only turned by it.
Tensor QrRule(const Step& s) {
  const Tensor& q = s.output(0);
  const int64_t k = q.dim(-1);
  const auto square = [&](const Tensor& x) { return Slice(x, -1, 0, k); };
  const auto rest = [&](const Tensor& x) { return Slice(x, -1, k, INT64_MAX); };
  const Tensor r = square(s.output(1));
  const Tensor g_q = s.g(0) + MatMul(rest(s.a()), T(rest(s.g(1))));
  const Tensor m = MatMul(r, T(square(s.g(1)))) - MatMul(T(g_q), q);
  const Tensor of_square = T(SolveTriangular(r, T(g_q + MatMul(q, Tril(m) + T(Tril(m, -1)))), {.upper = true}));
  return Concat({of_square, MatMul(q, rest(s.g(1)))}, -1);
}

void PullEigh(const Step& s, absl::Span<Tensor> cotangents) {
  const Tensor& vectors = s.output(1);
  const Spectrum spectrum(s.output(0), /*singular=*/false, /*has_null_space=*/false);
  const Tensor stretch = spectrum.Checked(s.g(0)) + spectrum.Spoiled(s.g(1));
  const Tensor turn = spectrum.OverGaps(Skew(MatMul(T(vectors), s.g(1))));
  cotangents[0] =
      Symmetric(MatMul(MatMul(vectors, Where(OnDiagonal(stretch.dim(-1)), Row(stretch), turn)), T(vectors)));
}

void PushEigh(const Step& s, absl::Span<const Tensor> of_inputs, absl::Span<Tensor> tangents) {
  const Tensor& vectors = s.output(1);
  const Spectrum spectrum(s.output(0), /*singular=*/false, /*has_null_space=*/false);
  const Tensor inner = MatMul(MatMul(T(vectors), Symmetric(of_inputs[0])), vectors);
  tangents[0] = spectrum.Shared(Diagonal(inner));
  tangents[1] = MatMul(vectors, spectrum.OverGaps(inner)) + Row(spectrum.unknown());
}

// Element [i, j] of the skew matrix `a` over the sum of values i and j.
Tensor OverSums(const Tensor& a, const Tensor& values) {
  const Tensor sums = Row(values) + Column(values);
  return a / Where(sums == 0, 1, sums);
}

void PullSvd(const Step& s, absl::Span<Tensor> cotangents) {
  const Tensor& u = s.output(0);
  const Tensor& values = s.output(1);
  const Tensor& vt = s.output(2);
  const Spectrum spectrum(values, /*singular=*/true, /*has_null_space=*/u.dim(-2) != vt.dim(-1));
  const Tensor of_u = MatMul(T(u), s.g(0));
  const Tensor of_v = MatMul(vt, T(s.g(2)));
  const Tensor stretch = spectrum.Checked(s.g(1)) + spectrum.Spoiled(s.g(0)) + spectrum.Spoiled(T(s.g(2)));
  const Tensor turn = spectrum.OverGaps(Skew(of_u + of_v)) + OverSums(Skew(of_u - of_v), values);
  Tensor left = MatMul(u, Where(OnDiagonal(values.dim(-1)), Row(stretch), turn));
  // The vectors on the longer side can also leave the space that they span.
  if (u.dim(-2) > vt.dim(-1)) left += Over(s.g(0) - MatMul(u, of_u), Row(values));
  cotangents[0] = MatMul(left, vt);
  if (u.dim(-2) < vt.dim(-1)) cotangents[0] += MatMul(u, Over(s.g(2) - MatMul(T(of_v), vt), Column(values)));
}

void PushSvd(const Step& s, absl::Span<const Tensor> of_inputs, absl::Span<Tensor> tangents) {
  const Tensor& u = s.output(0);
  const Tensor& values = s.output(1);
  const Tensor v = T(s.output(2));
  const Spectrum spectrum(values, /*singular=*/true, /*has_null_space=*/u.dim(-2) != v.dim(-2));
  const Tensor moved = MatMul(of_inputs[0], v);
  const Tensor inner = MatMul(T(u), moved);
  const Tensor together = spectrum.OverGaps(Symmetric(inner));
  const Tensor apart = OverSums(Skew(inner), values);
  Tensor of_u = MatMul(u, together + apart) + Row(spectrum.unknown());
  Tensor of_v = MatMul(v, together - apart) + Row(spectrum.unknown());
  if (u.dim(-2) > v.dim(-2)) of_u += Over(moved - MatMul(u, inner), Row(values));
  if (u.dim(-2) < v.dim(-2)) of_v += Over(MatMul(T(of_inputs[0]), u) - MatMul(v, T(inner)), Row(values));
  tangents[0] = of_u;
  tangents[1] = spectrum.Shared(Diagonal(inner));
  tangents[2] = T(of_v);
}

// clang-format off
constexpr RuleEntry kMatrixRules[] = {
    {kSolve,           GradientRule::Jointly(Reads::kA | Reads::kOutput, SolveRule)},
    {kSolveTriangular, GradientRule::Jointly(Reads::kA | Reads::kOutput, SolveTriangularRule)},

    {kDet,       Reads::kInput,  [](const Step& s) { return ChainProduct(Row(Column(s.g())), OpCall(kCofactors, s.a()).Run()); }},
    {kLogAbsDet, Reads::kInput,  [](const Step& s) { return LogAbsDetRule(s); }},
    {kCofactors, Reads::kInput,  [](const Step& s) { return CofactorsRule(s); }},

    {kCholesky,  Reads::kOutput, [](const Step& s) { return CholeskyRule(s); }},
    {kEigh,      GradientRule::Jointly(Reads::kOutput, PullEigh).WithForward(PushEigh)},
    {kSvd,       GradientRule::Jointly(Reads::kOutput, PullSvd).WithForward(PushSvd)},
    {kQr,        Reads::kInput | Reads::kOutput, [](const Step& s) { return QrRule(s); }},
};
// clang-format on

}  // namespace

absl::Span<const RuleEntry> MatrixRules() { return kMatrixRules; }

}  // namespace spool::internal
