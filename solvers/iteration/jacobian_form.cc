#include <spool/ops/attributes.h>
#include <spool/ops/create.h>
#include <spool/ops/factorisation.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/slice.h>
#include <spool/ops/statistics.h>
#include <spool/solvers/iteration/jacobian_form.h>
#include <spool/solvers/linear/sparse_solve.h>
#include <spool/solvers/sparse/compressed_jacobian.h>
#include <spool/transforms/jacobian.h>

namespace spool::internal {
namespace {

class DenseForm final : public JacobianForm {
 public:
  explicit DenseForm(const TensorSpec& unknowns) : identity_(Eye(unknowns.shape[0], unknowns.dtype)) {}

  Tensor At(const ClosedFunction& f, const Tensor& x) const override {
    const auto flat = [&](absl::Span<Tensor> given) { return TensorList{f(given[0])}; };
    const JacobianMode mode = x.size() <= f.num_results() ? JacobianMode::kForward : JacobianMode::kReverse;
    return JacobianBlocks("Jacobian", flat, {x}, {.mode = mode})[0];
  }

  Tensor Times(const Tensor& j, const Tensor& v) const override { return MatMul(j, v); }
  Tensor TransposedTimes(const Tensor& j, const Tensor& v) const override { return MatMul(v, j); }
  Tensor ScaleColumns(const Tensor& j, const Tensor& factors) const override { return j * factors; }
  Tensor ColumnNorms(const Tensor& j) const override { return Norm(j, 0); }

  Tensor Solve(const Tensor& j, const Tensor& b) const override {
    return Squeeze(OpCall(ops::kSolve, j, Unsqueeze(b, 1)).Set(attr::kStrict, false).Run(), 1);
  }
  Tensor SolveTransposed(const Tensor& j, const Tensor& b) const override { return Solve(Transpose(j), b); }

  // The normal equations would square the condition number.
  std::function<Tensor(const Tensor&)> DampedSolver(const Tensor& j, const Tensor& damping) const override {
    const QrResult factors = Qr(Concat({j, Sqrt(damping) * identity_}));
    return [q = Slice(factors.q, 0, 0, j.dim(0)), r = factors.r](const Tensor& b) {
      return Squeeze(SolveTriangular(r, Unsqueeze(MatMul(b, q), 1), {.upper = true}), 1);
    };
  }
  bool keeps_factors() const override { return true; }

 private:
  Tensor identity_;
};

class SparseForm final : public JacobianForm {
 public:
  SparseForm(const Sparsity& sparsity, DType dtype)
      : compressed_(sparsity, dtype),
        num_rows_(sparsity.num_rows()),
        num_columns_(sparsity.num_columns),
        rows_(Constant(sparsity.RowOfEachEntry())),
        columns_(Constant(sparsity.columns)) {}

  Tensor At(const ClosedFunction& f, const Tensor& x) const override { return compressed_.Entries(f, x); }

  Tensor Times(const Tensor& j, const Tensor& v) const override {
    return ScatterAdd(Zeros(num_rows_, j.dtype()), rows_, ScaleColumns(j, v), 0);
  }
  Tensor TransposedTimes(const Tensor& j, const Tensor& v) const override { return ColumnSums(j * Take(v, rows_)); }
  Tensor ScaleColumns(const Tensor& j, const Tensor& factors) const override { return j * Take(factors, columns_); }
  Tensor ColumnNorms(const Tensor& j) const override { return Sqrt(ColumnSums(Square(j))); }

  Tensor Solve(const Tensor& j, const Tensor& b) const override { return SparseSolve(j, rows_, columns_, b); }
  Tensor SolveTransposed(const Tensor& j, const Tensor& b) const override { return SparseSolve(j, columns_, rows_, b); }

  std::function<Tensor(const Tensor&)> DampedSolver(const Tensor& j, const Tensor& damping) const override {
    return [this, j, damping](const Tensor& b) {
      return SolveNormalEquations(j, rows_, columns_, TransposedTimes(j, b), damping);
    };
  }
  bool keeps_factors() const override { return false; }

 private:
  Tensor ColumnSums(const Tensor& j) const { return ScatterAdd(Zeros(num_columns_, j.dtype()), columns_, j, 0); }

  CompressedJacobian compressed_;
  int64_t num_rows_;
  int64_t num_columns_;
  Tensor rows_;
  Tensor columns_;
};

}  // namespace

std::unique_ptr<JacobianForm> JacobianForm::For(PublicCall& call, const ClosedFunction& f, std::optional<bool> sparse) {
  constexpr int64_t kFewestSparseUnknowns = 200;
  if (call.failed()) return nullptr;
  const TensorSpec unknowns = ArgumentsOf(f.function())[0];
  const int64_t n = unknowns.shape[0];
  if (!sparse.value_or(n >= kFewestSparseUnknowns)) return std::make_unique<DenseForm>(unknowns);
  const int64_t tenth = n * f.num_results() / 10;
  const bool may_be_dense = !sparse.has_value() && tenth < Sparsity::kMaxEntries;
  const std::optional<Sparsity> sparsity = FindSparsity(call, f, may_be_dense ? std::optional(tenth) : std::nullopt);
  if (call.failed()) return nullptr;
  if (!sparsity.has_value()) return std::make_unique<DenseForm>(unknowns);
  return std::make_unique<SparseForm>(*sparsity, unknowns.dtype);
}

}  // namespace spool::internal
