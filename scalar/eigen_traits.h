// What Eigen needs to know of Real, and of expressions that mix it with double.
#pragma once

#include <spool/scalar/real_math.h>

#include <Eigen/Core>

namespace spool::internal {

template <class Lhs, class Rhs>
concept MixesReals = kHasReal<typename Lhs::Scalar>
!= kHasReal<typename Rhs::Scalar>;

}  // namespace spool::internal

namespace Eigen {

template <>
struct NumTraits<spool::Real> : GenericNumTraits<spool::Real> {
  using Literal = double;

  static constexpr spool::Real dummy_precision() { return 1e-12; }
};

template <class Op>
struct ScalarBinaryOpTraits<spool::Real, double, Op> {
  using ReturnType = spool::Real;
};
template <class Op>
struct ScalarBinaryOpTraits<double, spool::Real, Op> {
  using ReturnType = spool::Real;
};

// A triangular solve skips the entries that are zero. One that only happens to be zero still has a derivative.
template <>
inline bool numext::not_equal_strict(const spool::Real& x, const spool::Real& y) {
  return !x.is_constant() || !y.is_constant() || x != y;
}

// Eigen's blocked products need one type of scalar, so a mixed product is taken a coefficient at a time.
template <class Lhs, class Rhs>
requires spool::internal::MixesReals<Lhs, Rhs>
struct internal::generic_product_impl<Lhs, Rhs, DenseShape, DenseShape, GemmProduct>
    : generic_product_impl<Lhs, Rhs, DenseShape, DenseShape, CoeffBasedProductMode> {
};
template <class Lhs, class Rhs>
requires spool::internal::MixesReals<Lhs, Rhs>
struct internal::generic_product_impl<Lhs, Rhs, DenseShape, DenseShape, GemvProduct>
    : generic_product_impl<Lhs, Rhs, DenseShape, DenseShape, CoeffBasedProductMode> {
};

}  // namespace Eigen
