// Part of a host that uses the same Eigen templates as Spool does, with other flags. It runs before main.
#include <spool/devices/eigen.h>
#include <spool/scalar/real.h>
#include <spool/spool.h>

#include <Eigen/LU>

#include <cstdlib>

static const bool kChecked = [] {
  const Eigen::MatrixXd a = Eigen::MatrixXd::Random(37, 37) + 9 * Eigen::MatrixXd::Identity(37, 37);
  const Eigen::MatrixXd inverse = a.partialPivLu().inverse();
  if (!spool::AsEigen<double>(spool::Inverse(spool::BorrowEigen(a)))->isApprox(inverse)) std::abort();
  const auto gradient = spool::Grad(spool::Lift([](const Eigen::VectorX<spool::Real>& x) { return x.squaredNorm(); }));
  if (!spool::AsEigen<double>(gradient(spool::CopyOfEigen(a.col(0))))->isApprox(2 * a.col(0))) std::abort();
  return true;
}();
