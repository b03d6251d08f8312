// Checks a lifted function against the same template on doubles.
#pragma once

#include <spool/scalar/real.h>

#include "tests/expect.h"

namespace spool {

using Reals = Eigen::VectorX<Real>;

inline Eigen::VectorXd VectorOf(const Tensor& x) {
  const std::vector<double> values = Values(x);
  return Eigen::Map<const Eigen::VectorXd>(values.data(), std::ssize(values));
}

inline Tensor TensorOf(const Eigen::VectorXd& v) { return Constant(std::vector<double>(v.begin(), v.end())); }

using PlainFunction = std::function<Eigen::VectorXd(const Eigen::VectorXd&)>;
using TensorFunction = std::function<Tensor(const Tensor&)>;

// The Jacobian, by central differences.
Tensor Differences(const PlainFunction& f, const Tensor& at);

// The value and the Jacobian at each point, which is a row: eagerly, in both modes, compiled and batched.
void ExpectLikePlain(const TensorFunction& lifted, const PlainFunction& plain, const Tensor& points);

// `f` is generic in its vector.
template <class F>
void ExpectLiftsRight(const F& f, const Tensor& points) {
  ExpectLikePlain(Lift(f), f, points);
}

}  // namespace spool
