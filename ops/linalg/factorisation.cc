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

// Runs a solver on `a` and `b`, of one rank, whose leading axes broadcast. Along an axis on which `a` is shared, the
// matrices of `b` become more columns of one, so that `a` is neither copied nor factored again.
Tensor SolveBatch(const OpDef& def, Attrs attrs, const Tensor& a, const Tensor& b) {
  Shape leading = Leading(a);
  internal::BroadcastWith(leading, Leading(b));
  const Tensor whole = BroadcastTo(b, leading.Then({b.dim(-2), b.dim(-1)}));
  Axes own;
  Axes shared;
  for (int axis = 0; axis < leading.size(); ++axis) (a.dim(axis) == leading[axis] ? own : shared).push_back(axis);
  if (shared.empty() || CarriesError(whole)) return OpCall(def, a, whole).SetAll(attrs).Run();

  const Axes order = own.Then(leading.size()).Then(shared).Then(leading.size() + 1);
  const Shape rows = leading.Permuted(own).Then(b.dim(-2));
  const Tensor columns = Reshape(Permute(whole, order), rows.Then(leading.Permuted(shared).Product() * b.dim(-1)));
  const Tensor x = OpCall(def, Reshape(a, rows.Then(a.dim(-1))), columns).SetAll(attrs).Run();
  Axes back = order;
  for (int axis = 0; axis < order.size(); ++axis) back[order[axis]] = axis;
  return Permute(Reshape(x, whole.shape().Permuted(order)), back);
}

bool BatchSolve(const BatchedOp& op, absl::Span<Tensor> outputs) {
  const Tensor a = op.batched(0) ? op.input(0) : Unsqueeze(op.input(0), 0);
  const Tensor b = op.Expanded(1);
  if (CarriesError(a) || CarriesError(b)) return false;
  outputs[0] = SolveBatch(op.def(), op.attrs(), a, b);
  return true;
}

Tensor Solved(const OpDef& def, const Attr<bool>& key, bool value, const Tensor& a, const Tensor& b) {
  PublicCall call(def.name, a, b);
  call.Check(CheckSquare(a));
  if (call.failed()) return call.error();
  Shape leading = Leading(a);
  if (b.rank() < 2 || b.dtype() != a.dtype() || b.dim(-2) != a.dim(-1) ||
      !internal::BroadcastWith(leading, Leading(b))) {
    return call.Refuse("cannot solve ", a, " for ", b, ": that must be ", a.dtype(), "[...,", a.dim(-1),
                       ",k], with leading axes that broadcast");
  }
  const auto aligned = [&](const Tensor& x) {
    return Reshape(x, Shape::Filled(leading.size() + 2 - x.rank(), 1).Then(x.shape()));
  };
  const Tensor left = internal::Widen(aligned(a));
  const Tensor right = internal::Widen(aligned(b));
  if (CarriesError(left) || CarriesError(right)) return CarriesError(left) ? left : right;
  const Attribute option(&key, value);
  return Cast(SolveBatch(def, Attrs({&option, 1}), left, right), a.dtype());
}

}  // namespace

// (a [..., n, n], b [..., n, k]) -> [..., n, k], all with the same leading axes.
constinit const OpDef ops::kSolve{.name = "Solve",
                                  .id = kSolveId,
                                  .inputs = 2,
                                  .attrs = {&attr::kStrict},
                                  .shape_rule = SolveShape,
                                  .batching = BatchSolve};
constinit const OpDef ops::kSolveTriangular{.name = "SolveTriangular",
                                            .id = kSolveTriangularId,
                                            .inputs = 2,
                                            .attrs = {&attr::kUpper},
                                            .shape_rule = SolveShape,
                                            .batching = BatchSolve};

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
