#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/factorisation.h>
#include <spool/ops/layout.h>
#include <spool/ops/op_list.h>
#include <spool/ops/shape_rules.h>

#include <algorithm>
#include <array>

namespace spool {
namespace {

using internal::Invalid;
using internal::PublicCall;

Shape Leading(const Tensor& a) { return a.shape().First(a.rank() - 2); }

absl::Status CheckMatrices(const Tensor& a) {
  return a.rank() >= 2 ? internal::CheckFloating(a) : Invalid("needs a matrix, or a batch of them, but got ", a);
}

absl::Status CheckSquare(const Tensor& a) {
  return a.rank() < 2 || a.dim(-1) == a.dim(-2) ? CheckMatrices(a) : Invalid("needs square matrices, but got ", a);
}

absl::Status SquareShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& a = op.input(0);
  SPOOL_RETURN_IF_ERROR(CheckSquare(a));
  outputs.back() = a.spec();
  if (&op.def() == &ops::kEigh) outputs[0] = {a.dtype(), Leading(a).Then(a.dim(-1))};
  if (&op.def() == &ops::kDet || &op.def() == &ops::kLogAbsDet) outputs[0].shape = Leading(a);
  return absl::OkStatus();
}

absl::Status RectangleShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& a = op.input(0);
  SPOOL_RETURN_IF_ERROR(CheckMatrices(a));
  const int64_t k = std::min(a.dim(-2), a.dim(-1));
  outputs[0] = {a.dtype(), Leading(a).Then({a.dim(-2), k})};
  outputs[1] = {a.dtype(), Leading(a).Then(k)};
  outputs.back() = {a.dtype(), Leading(a).Then({k, a.dim(-1)})};
  return absl::OkStatus();
}

absl::Status SolveShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& a = op.input(0);
  const Tensor& b = op.input(1);
  SPOOL_RETURN_IF_ERROR(CheckSquare(a));
  if (b.shape() != a.shape().With(a.rank() - 1, b.dim(-1))) return Invalid("cannot solve ", a, " for ", b);
  outputs[0] = b.spec();
  return internal::CheckSameDTypes(op);
}

// The rules of these ops are long, and so would round many times in f16.
template <size_t kCount>
std::array<Tensor, kCount> Factors(const OpDef& def, const Tensor& a) {
  const PublicCall call(def.name);
  std::array<Tensor, kCount> factors;
  OpCall(def, internal::Widen(a)).Run(absl::MakeSpan(factors));
  for (Tensor& factor : factors) factor = Cast(factor, a.dtype());
  return factors;
}

Tensor Solved(const OpDef& def, const Attr<bool>& key, bool value, const Tensor& a, const Tensor& b) {
  PublicCall call(def.name, a, b);
  call.Check(CheckSquare(a));
  if (call.failed()) return call.error();
  Shape leading = Leading(a);
  if (b.rank() < 2 || b.dtype() != a.dtype() || b.dim(-2) != a.dim(-1) || !BroadcastWith(leading, Leading(b))) {
    return call.Refuse("cannot solve ", a, " for ", b, ": that must be ", a.dtype(), "[...,", a.dim(-1),
                       ",k], with leading axes that broadcast");
  }
  const auto batch = [&](const Tensor& x) {
    return BroadcastTo(internal::Widen(x), leading.Then({x.dim(-2), x.dim(-1)}));
  };
  return Cast(OpCall(def, batch(a), batch(b)).Set(key, value).Run(), a.dtype());
}

}  // namespace

// (a [..., n, n], b [..., n, k]) -> [..., n, k], all with the same leading axes.
constinit const OpDef ops::kSolve{.name = "Solve",
                                  .id = kSolveId,
                                  .inputs = 2,
                                  .attrs = {&attr::kStrict},
                                  .shape_rule = SolveShape,
                                  .batching = internal::OneMoreAxis};
constinit const OpDef ops::kSolveTriangular{.name = "SolveTriangular",
                                            .id = kSolveTriangularId,
                                            .inputs = 2,
                                            .attrs = {&attr::kUpper},
                                            .shape_rule = SolveShape,
                                            .batching = internal::OneMoreAxis};

constinit const OpDef ops::kDet{
    .name = "Det", .id = kDetId, .shape_rule = SquareShape, .batching = internal::OneMoreAxis};
constinit const OpDef ops::kLogAbsDet{
    .name = "LogAbsDet", .id = kLogAbsDetId, .shape_rule = SquareShape, .batching = internal::OneMoreAxis};
// The gradient of Det.
constinit const OpDef ops::kCofactors{
    .name = "Cofactors", .id = kCofactorsId, .shape_rule = SquareShape, .batching = internal::OneMoreAxis};

constinit const OpDef ops::kCholesky{
    .name = "Cholesky", .id = kCholeskyId, .shape_rule = SquareShape, .batching = internal::OneMoreAxis};
constinit const OpDef ops::kEigh{
    .name = "Eigh", .id = kEighId, .outputs = 2, .shape_rule = SquareShape, .batching = internal::OneMoreAxis};
constinit const OpDef ops::kQr{
    .name = "Qr", .id = kQrId, .outputs = 2, .shape_rule = RectangleShape, .batching = internal::OneMoreAxis};
constinit const OpDef ops::kSvd{
    .name = "Svd", .id = kSvdId, .outputs = 3, .shape_rule = RectangleShape, .batching = internal::OneMoreAxis};

Tensor Solve(const Tensor& a, const Tensor& b) {
  const PublicCall call("Solve");
  const bool vectors = b.rank() == 1 || (a.rank() > 1 && b.shape() == a.shape().First(a.rank() - 1));
  const Tensor x = Solved(ops::kSolve, attr::kStrict, true, a, vectors ? Unsqueeze(b, -1) : b);
  return vectors ? Squeeze(x, -1) : x;
}

Tensor Inverse(const Tensor& a) {
  const PublicCall call("Inverse", a);
  return Solved(ops::kSolve, attr::kStrict, true, a, Eye(a.dim(-1) == a.dim(-2) ? a.dim(-1) : 0, a.dtype()));
}

Tensor SolveTriangular(const Tensor& a, const Tensor& b, const SolveTriangularOptions& options) {
  return Solved(ops::kSolveTriangular, attr::kUpper, options.upper, a, b);
}

Tensor Det(const Tensor& a) { return Factors<1>(ops::kDet, a)[0]; }

Tensor LogAbsDet(const Tensor& a) { return Factors<1>(ops::kLogAbsDet, a)[0]; }

Tensor Cholesky(const Tensor& a) { return Factors<1>(ops::kCholesky, a)[0]; }

EighResult Eigh(const Tensor& a) {
  const auto [values, vectors] = Factors<2>(ops::kEigh, a);
  return {values, vectors};
}

QrResult Qr(const Tensor& a) {
  const auto [q, r] = Factors<2>(ops::kQr, a);
  return {q, r};
}

SvdResult Svd(const Tensor& a) {
  const auto [u, s, vt] = Factors<3>(ops::kSvd, a);
  return {u, s, vt};
}

}  // namespace spool
