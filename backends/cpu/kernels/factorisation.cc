// Factorisations, solvers and determinants, through Eigen. One copy of its code, in f64, serves both dtypes.
#include <spool/abstract/tensors/convert.h>
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>

#include <algorithm>
#include <cmath>
#include <limits>
#include <mutex>
#include <new>

namespace spool::internal {
namespace {

using Matrix = Eigen::MatrixXd;
using Index = Eigen::Index;

// One item of the batch. Eigen stores by columns, so what it reads and writes here is the transpose.
class Item {
 public:
  Item(const CpuKernelCall& call, int64_t index, int64_t count) : call_(call), index_(index), count_(count) {}

  bool attr(const Attr<bool>& key) const { return call_.attr(key); }

  Matrix Read(int input) const {
    const StridedHandle& array = call_.input(input);
    Matrix stored(array.shape().back(), array.shape()[array.shape().size() - 2]);
    ConvertElements(array.dtype(), Start(array), DType::kF64, stored.data(), stored.size());
    return stored.transpose();
  }

  void Write(int output, const Matrix& value) const {
    const StridedHandle& array = call_.output(output);
    const Matrix stored = value.transpose();
    ConvertElements(DType::kF64, stored.data(), array.dtype(), Start(array), stored.size());
  }

  void Fill(int output, double value) const {
    Write(output, Matrix::Constant(call_.output(output).size() / count_, 1, value));
  }
  absl::Status GiveNan() const {
    for (int i = 0; i < call_.def().outputs; ++i) Fill(i, std::numeric_limits<double>::quiet_NaN());
    return absl::OkStatus();
  }

  absl::Status Refuse(const char* why) const {
    const TensorSpec& spec = call_.input(0).spec();
    return spec.shape.size() > 2 ? Invalid("matrix ", index_, " of ", spec, why) : Invalid("the matrix ", spec, why);
  }

 private:
  char* Start(const StridedHandle& array) const {
    return static_cast<char*>(array.data()) + array.size() / count_ * index_ * SizeOf(array.dtype());
  }

  const CpuKernelCall& call_;
  int64_t index_;
  int64_t count_;
};

// Halving first keeps the sum finite.
Matrix Symmetric(const Matrix& a) { return 0.5 * a + 0.5 * a.transpose(); }

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

// For each column, the power of two that brings its largest element near 1.
Eigen::VectorXd ColumnScales(const Matrix& a) {
  Eigen::VectorXd scales(a.cols());
  for (Index j = 0; j < a.cols(); ++j) {
    scales[j] = std::ldexp(1.0, -std::clamp(std::ilogb(a.col(j).cwiseAbs().maxCoeff()), -1000, 1000));
  }
  return scales;
}

// For an equilibrated matrix. Rounding can leave a small pivot where there should be none, which the condition number
// then shows. A pivot that nothing was subtracted from is exact, however small, as in a triangular matrix.
bool Singular(const Eigen::PartialPivLU<Matrix>& lu) {
  constexpr double kSmallPivot = 1e-6;
  const Matrix& factors = lu.matrixLU();
  bool doubtful = false;
  for (Index i = 0; i < factors.rows(); ++i) {
    if (factors(i, i) == 0) return true;
    for (Index k = 0; k < i && std::abs(factors(i, i)) < kSmallPivot; ++k)
      doubtful |= factors(i, k) * factors(k, i) != 0;
  }
  return doubtful && !(lu.rcond() > kEpsilon);
}

absl::Status Solve(const Item& item) {
  Matrix a = item.Read(0);
  const bool finite = a.allFinite();
  const auto scales = [&](const Matrix& of) {
    return finite ? ColumnScales(of) : Eigen::VectorXd::Ones(a.cols()).eval();
  };
  const Eigen::VectorXd of_rows = scales(a.transpose());
  a = of_rows.asDiagonal() * a;
  const Eigen::VectorXd of_columns = scales(a);
  a = a * of_columns.asDiagonal();
  const Eigen::PartialPivLU<Matrix> lu(a);
  if (item.attr(attr::kStrict) && finite && Singular(lu)) return item.Refuse(" is singular");
  const Matrix b = of_rows.asDiagonal() * item.Read(1);
  const Matrix x = lu.solve(b);
  item.Write(0, of_columns.asDiagonal() * x);
  return absl::OkStatus();
}

absl::Status SolveTriangular(const Item& item) {
  const Matrix a = item.Read(0);
  Matrix x = item.Read(1);
  if (item.attr(attr::kUpper)) {
    a.triangularView<Eigen::Upper>().solveInPlace(x);
  } else {
    a.triangularView<Eigen::Lower>().solveInPlace(x);
  }
  item.Write(0, x);
  return absl::OkStatus();
}

// A product that cannot overflow on its way.
class Product {
 public:
  Product operator*(double factor) const {
    int shifts[2] = {};
    Product result;
    result.fraction_ = std::frexp(fraction_, &shifts[0]) * std::frexp(factor, &shifts[1]);
    result.exponent_ = exponent_ + shifts[0] + shifts[1];
    return result;
  }
  double Value() const { return std::scalbln(fraction_, exponent_); }

 private:
  double fraction_ = 1;
  int64_t exponent_ = 0;
};

template <bool kLog>
absl::Status Determinant(const Item& item) {
  const Matrix a = item.Read(0);
  if (a.hasNaN()) return item.GiveNan();
  Product product;
  double log = 0;
  if (a.size() > 0) {
    const Eigen::PartialPivLU<Matrix> lu(a);
    product = product * static_cast<double>(lu.permutationP().determinant());
    for (const double pivot : lu.matrixLU().diagonal()) {
      product = product * pivot;
      log += std::log(std::abs(pivot));
    }
  }
  item.Fill(0, kLog ? log : product.Value());
  return absl::OkStatus();
}

// With P a Q = L D U, where L and U have ones on their diagonals, the adjugate is +-Q U^-1 adj(D) L^-1 P. Full pivoting
// leaves any zeros in D alone, whose adjugate needs no division.
absl::Status Cofactors(const Item& item) {
  const Matrix a = item.Read(0);
  if (!a.allFinite()) return item.GiveNan();
  const Eigen::FullPivLU<Matrix> lu(a);
  const Index n = a.rows();
  Matrix factors = lu.matrixLU();
  Matrix adjugate = Matrix::Identity(n, n);
  factors.triangularView<Eigen::UnitLower>().solveInPlace(adjugate);
  const auto sign = static_cast<double>(lu.permutationP().determinant() * lu.permutationQ().determinant());
  for (Index i = 0; i < n; ++i) {
    Product others = Product() * sign;
    for (Index j = 0; j < n; ++j) others = others * (j == i ? 1 : factors(j, j));
    adjugate.row(i) *= others.Value();
    if (const double pivot = factors(i, i); pivot != 0) factors.row(i).tail(n - 1 - i) /= pivot;
  }
  factors.triangularView<Eigen::UnitUpper>().solveInPlace(adjugate);
  item.Write(0, (lu.permutationQ() * adjugate * lu.permutationP()).transpose());
  return absl::OkStatus();
}

absl::Status Cholesky(const Item& item) {
  const Matrix a = Symmetric(item.Read(0));
  const Eigen::LLT<Matrix> cholesky(a);
  const Matrix lower = cholesky.matrixL();
  // A singular matrix can leave a positive pivot that is nothing but rounding.
  const double rounding = static_cast<double>(a.rows()) * kEpsilon;
  const bool singular = (lower.diagonal().array().square() < rounding * a.diagonal().array()).any();
  if (cholesky.info() != Eigen::Success || lower.hasNaN() || singular) return item.Refuse(" is not positive definite");
  item.Write(0, lower);
  return absl::OkStatus();
}

absl::Status Eigh(const Item& item) {
  const Matrix a = Symmetric(item.Read(0));
  if (!a.allFinite()) return item.GiveNan();
  const Eigen::SelfAdjointEigenSolver<Matrix> solver(a);
  if (solver.info() != Eigen::Success) return item.Refuse(" has eigenvalues that did not converge");
  item.Write(0, solver.eigenvalues());
  item.Write(1, solver.eigenvectors());
  return absl::OkStatus();
}

absl::Status Qr(const Item& item) {
  const Matrix a = item.Read(0);
  const Index k = std::min(a.rows(), a.cols());
  // Eigen squares the elements, so each column is brought near 1 by a power of two. That leaves q as it is.
  const Eigen::VectorXd scales = ColumnScales(a);
  const Eigen::HouseholderQR<Matrix> qr(Matrix(a * scales.asDiagonal()));
  const Matrix r = qr.matrixQR().topRows(k).triangularView<Eigen::Upper>();
  item.Write(0, qr.householderQ() * Matrix(Matrix::Identity(a.rows(), k)));
  item.Write(1, r * scales.cwiseInverse().asDiagonal());
  return absl::OkStatus();
}

absl::Status Svd(const Item& item) {
  const Matrix a = item.Read(0);
  if (!a.allFinite()) return item.GiveNan();
  const Eigen::JacobiSVD<Matrix> svd(a, Eigen::ComputeThinU | Eigen::ComputeThinV);
  item.Write(0, svd.matrixU());
  item.Write(1, svd.singularValues());
  item.Write(2, svd.matrixV().transpose());
  return absl::OkStatus();
}

absl::Status RunItem(int id, const Item& item) {
  try {
    switch (id) {
      case ops::kSolveId: return Solve(item);
      case ops::kSolveTriangularId: return SolveTriangular(item);
      case ops::kDetId: return Determinant<false>(item);
      case ops::kLogAbsDetId: return Determinant<true>(item);
      case ops::kCofactorsId: return Cofactors(item);
      case ops::kCholeskyId: return Cholesky(item);
      case ops::kEighId: return Eigh(item);
      case ops::kQrId: return Qr(item);
      default: return Svd(item);
    }
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory for a factorisation");
  }
}

}  // namespace

absl::Status FactorisationKernel(const CpuKernelCall& call) {
  const Shape& shape = call.input(0).shape();
  const int64_t count = shape.First(shape.size() - 2).Product();
  const int64_t cost = 1000 + call.input(0).size() / count * std::min<int64_t>(shape.back(), 1000);
  std::mutex mutex;
  int64_t first_failed = count;
  absl::Status failure;
  call.device().ParallelFor(count, cost, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      absl::Status status = RunItem(call.def().id, Item(call, index, count));
      if (status.ok()) continue;
      const std::lock_guard lock(mutex);
      if (index < first_failed) failure = std::move(status);
      first_failed = std::min(first_failed, index);
      return;
    }
  });
  return failure;
}

}  // namespace spool::internal
