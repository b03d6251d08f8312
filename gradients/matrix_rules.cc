// The rules for factorisations, solvers and determinants.
#include <spool/abstract/op_call.h>
#include <spool/gradients/rule_tables.h>
#include <spool/ops/attributes.h>
#include <spool/ops/create.h>
#include <spool/ops/factorisation.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/rearrange.h>
#include <spool/ops/reduce.h>
#include <spool/ops/slice.h>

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

// a / b, but 0 where a is: vectors that have no cotangent take no harm from equal values.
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

Tensor EighRule(const Step& s) {
  const Tensor& values = s.output(0);
  const Tensor& vectors = s.output(1);
  const Tensor turn = Over(Skew(MatMul(T(vectors), s.g(1))), Row(values) - Column(values));
  const Tensor inner = Where(OnDiagonal(values.dim(-1)), Row(s.g(0)), turn);
  return Symmetric(MatMul(MatMul(vectors, inner), T(vectors)));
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

Tensor SvdRule(const Step& s) {
  const Tensor& u = s.output(0);
  const Tensor& values = s.output(1);
  const Tensor& vt = s.output(2);
  const Tensor of_u = MatMul(T(u), s.g(0));
  const Tensor of_v = MatMul(vt, T(s.g(2)));
  const Tensor turn =
      Over(Skew(of_u + of_v), Row(values) - Column(values)) + Over(Skew(of_u - of_v), Row(values) + Column(values));
  Tensor left = MatMul(u, Where(OnDiagonal(values.dim(-1)), Row(s.g(1)), turn));
  // The vectors on the longer side can also leave the space that they span.
  if (u.dim(-2) > vt.dim(-1)) left += Over(s.g(0) - MatMul(u, of_u), Row(values));
  const Tensor within = MatMul(left, vt);
  return u.dim(-2) < vt.dim(-1) ? within + MatMul(u, Over(s.g(2) - MatMul(T(of_v), vt), Column(values))) : within;
}

// clang-format off
constexpr RuleEntry kMatrixRules[] = {
    {kSolve,           GradientRule::Jointly(Reads::kA | Reads::kOutput, SolveRule)},
    {kSolveTriangular, GradientRule::Jointly(Reads::kA | Reads::kOutput, SolveTriangularRule)},

    {kDet,       Reads::kInput,  [](const Step& s) { return ChainProduct(Row(Column(s.g())), OpCall(kCofactors, s.a()).Run()); }},
    {kLogAbsDet, Reads::kInput,  [](const Step& s) { return LogAbsDetRule(s); }},
    {kCofactors, Reads::kInput,  [](const Step& s) { return CofactorsRule(s); }},

    {kCholesky,  Reads::kOutput, [](const Step& s) { return CholeskyRule(s); }},
    {kEigh,      Reads::kOutput, [](const Step& s) { return EighRule(s); }},
    {kSvd,       Reads::kOutput, [](const Step& s) { return SvdRule(s); }},
    {kQr,        Reads::kInput | Reads::kOutput, [](const Step& s) { return QrRule(s); }},
};
// clang-format on

}  // namespace

absl::Span<const RuleEntry> MatrixRules() { return kMatrixRules; }

}  // namespace spool::internal
