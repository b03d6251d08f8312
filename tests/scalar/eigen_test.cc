// Eigen's own algorithms, on Reals.
#include <Eigen/Dense>

#include "tests/scalar/differences.h"

namespace spool {
namespace {

template <class T>
using Vector = Eigen::VectorX<T>;

TEST(RealEigenTest, RotatesWithQuaternions) {
  const auto f = []<class T>(const Vector<T>& z) -> Vector<T> {
    const Eigen::Quaternion<T> q = Eigen::Quaternion<T>(z[0], z[1], z[2], z[3]).normalized();
    const Eigen::Quaternion<T> turn(Eigen::AngleAxis<T>(z[4], Eigen::Vector3<T>::UnitY()));
    const Eigen::Quaternion<T> back((q * turn).toRotationMatrix());
    const Eigen::AngleAxis<T> between(q.slerp(T(0.3), back));
    const Eigen::Transform<T, 3, Eigen::Isometry> pose = Eigen::Translation<T, 3>(z.head(3)) * back;
    return pose.inverse() * (between.axis() * between.angle());
  };
  ExpectLiftsRight(f, Sample({10, 5}, 2));
}

TEST(RealEigenTest, SolvesWithPivots) {
  const auto f = []<class T>(const Vector<T>& z) -> Vector<T> {
    const Eigen::MatrixX<T> a = z.head(16).reshaped(4, 4);
    Vector<T> all(9);
    all << a.partialPivLu().solve(z.tail(4)),
        (a * a.transpose() + Eigen::MatrixXd::Identity(4, 4)).ldlt().solve(z.tail(4)), a.determinant();
    return all;
  };
  ExpectLiftsRight(f, Sample({10, 20}, 5));
}

TEST(RealEigenTest, KeepsTheDerivativeOfAZeroInATriangularSolve) {
  const auto f = []<class T>(const Vector<T>& z) -> Vector<T> {
    Eigen::MatrixX<T> a(3, 3);
    a << 4, 1, 0, 1, 3 + z[2], 1, 0, 1, 5;
    return a.llt().solve(z);
  };
  ExpectLiftsRight(f, F64({0, 0, 0, 0, 1, 0.5}, {2, 3}));
}

TEST(RealEigenTest, MixesWithDoublesAtEverySize) {
  const Eigen::MatrixXd wide = VectorOf(Sample(30 * 24)).reshaped(30, 24);
  const auto f = [&]<class T>(const Vector<T>& z) -> Vector<T> {
    const Eigen::MatrixX<T> outer = z * z.transpose();
    const Eigen::MatrixX<T> product = wide * outer * wide.transpose();
    Vector<T> y = wide * z + 2 * product.col(3) - wide.col(0) / 3.0F;
    y.noalias() += wide * z.cwiseMax(0.1);
    y.head(3) += Eigen::Vector3d(1, 2, 3).cross(z.template head<3>()) * wide.row(1).dot(z) +
                 z.array().sin().square().matrix().head(3);
    return y / z.norm();
  };
  ExpectLiftsRight(f, Sample({2, 24}));
}

}  // namespace
}  // namespace spool
