#include <spool/abstract/op_call.h>
#include <spool/backends/cpu/kernel.h>
#include <spool/base/message.h>
#include <spool/gradients/rule.h>
#include <spool/ops/cast.h>
#include <spool/ops/index.h>
#include <spool/ops/math.h>
#include <spool/solvers/linear/sparse_solve.h>

#include <Eigen/SparseCholesky>
#include <Eigen/SparseLU>

#include <algorithm>
#include <cmath>
#include <vector>

namespace spool::internal {
namespace {

using Sparse = Eigen::SparseMatrix<double>;

// (values, rows, columns, b, ...) -> x. Only this file's functions make these ops, and no file can hold them.
absl::Status SolutionShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  outputs[0] = op.input(3).spec();
  return absl::OkStatus();
}

Sparse MatrixOf(const CpuKernelCall& call) {
  const int64_t columns = call.output().size();
  int64_t rows = columns;
  std::vector<Eigen::Triplet<double>> entries;
  entries.reserve(call.input(0).size());
  for (int64_t i = 0; i < call.input(0).size(); ++i) {
    entries.emplace_back(call.in<int64_t>(1)[i], call.in<int64_t>(2)[i], call.in<double>(0)[i]);
    rows = std::max(rows, call.in<int64_t>(1)[i] + 1);
  }
  Sparse matrix(rows, columns);
  matrix.setFromTriplets(entries.begin(), entries.end());
  return matrix;
}

template <class Factors>
absl::Status SolveWith(const Sparse& matrix, const CpuKernelCall& call) {
  Eigen::Map<Eigen::VectorXd> x(call.out<double>(), matrix.cols());
  x.setConstant(NAN);
  // Eigen's LU estimates its memory from the entries, and never ends if there are far fewer than columns.
  if (matrix.nonZeros() < matrix.cols()) return absl::OkStatus();
  const Factors factors(matrix);
  if (factors.info() == Eigen::Success)
    x = factors.solve(Eigen::Map<const Eigen::VectorXd>(call.in<double>(3), x.size()));
  return absl::OkStatus();
}

absl::Status LuKernel(const CpuKernelCall& call) { return SolveWith<Eigen::SparseLU<Sparse>>(MatrixOf(call), call); }

absl::Status NormalEquationsKernel(const CpuKernelCall& call) {
  const Sparse a = MatrixOf(call);
  Sparse identity(a.cols(), a.cols());
  identity.setIdentity();
  return SolveWith<Eigen::SimplicialLDLT<Sparse>>(Sparse(a.transpose()) * a + *call.in<double>(4) * identity, call);
}

void PullSparseSolve(const Step& s, absl::Span<Tensor> cotangents) {
  cotangents[3] = SparseSolve(s.input(0), s.input(2), s.input(1), s.g());
  if (s.needs(0)) cotangents[0] = -Take(cotangents[3], s.input(1)) * Take(s.y(), s.input(2));
}

constexpr CpuKernel kLu{.run = LuKernel};
constexpr CpuKernel kLdlt{.run = NormalEquationsKernel};
constexpr GradientRule kSparseSolveRule = GradientRule::Jointly(Reads::kInputs | Reads::kOutput, PullSparseSolve);

constexpr OpDef kSparseSolve{
    .name = "SparseSolve", .inputs = 4, .shape_rule = SolutionShape, .cpu_kernel = &kLu, .gradient = &kSparseSolveRule};
constexpr OpDef kSolveNormalEquations{
    .name = "SolveNormalEquations", .inputs = 5, .shape_rule = SolutionShape, .cpu_kernel = &kLdlt};

Tensor AsF64(const Tensor& x) { return Cast(x, DType::kF64); }

}  // namespace

Tensor SparseSolve(const Tensor& values, const Tensor& rows, const Tensor& columns, const Tensor& b) {
  return Cast(OpCall(kSparseSolve, AsF64(values), rows, columns, AsF64(b)).Run(), b.dtype());
}

Tensor SolveNormalEquations(const Tensor& values, const Tensor& rows, const Tensor& columns, const Tensor& b,
                            const Tensor& damping) {
  return Cast(OpCall(kSolveNormalEquations, AsF64(values), rows, columns, AsF64(b), AsF64(damping)).Run(), b.dtype());
}

}  // namespace spool::internal
