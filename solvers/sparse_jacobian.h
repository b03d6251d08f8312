// Jacobians and Hessians that are mostly zero.
#pragma once

#include <spool/tape/grad.h>
#include <spool/transforms/flat.h>

#include <cstdint>
#include <memory>
#include <tuple>
#include <utility>

namespace spool {

// A matrix in compressed rows, as Eigen::Map<const Eigen::SparseMatrix<T, Eigen::RowMajor, int64_t>> takes it.
struct SparseMatrix {
  // Row i has the entries from row_starts[i] up to row_starts[i + 1]. Their columns ascend. The indices are i64.
  Tensor values;
  Tensor columns;
  Tensor row_starts;
  // The size of the matrix.
  int64_t num_rows = 0;
  int64_t num_columns = 0;

  auto Fields() { return std::tie(values, columns, row_starts, num_rows, num_columns); }
};

// [num_rows, num_columns].
Tensor ToDense(const SparseMatrix& matrix);

namespace internal {

class SparsityCache;
std::shared_ptr<SparsityCache> NewSparsityCache();
SparseMatrix FlatSparseJacobian(const char* function, SparsityCache& cache, FlatFunction f, absl::Span<const Tensor> x);

template <class F>
auto SparseJacobianOf(const char* function, F f) {
  return [function, f = std::move(f), cache = NewSparsityCache()](const auto& x, const auto&... others) {
    const auto of_first = [&](const auto& given) { return f(given, others...); };
    const Flattened flat(of_first, x);
    return FlatSparseJacobian(function, *cache, flat, flat.inputs());
  };
}

}  // namespace internal

// Turns `f` into a function that gives its Jacobian with respect to its first argument. That and the result are trees
// of f32 or f64 tensors, whose elements in order are the columns and the rows.
//
// The entries are those that the ops of `f` can make other than zero, whatever the values. Finding them is the slow
// part, so keep the function that this gives: it does that once for each shape. `f` is traced in each call, so it must
// not read a tensor's value, assign to a variable or draw random numbers.
template <class F>
auto SparseJacobian(F f) {
  return internal::SparseJacobianOf("SparseJacobian", std::move(f));
}

// The same for the gradient of `f`, which returns one number. It gives both triangles.
template <class F>
auto SparseHessian(F f) {
  return internal::SparseJacobianOf("SparseHessian", Grad(std::move(f)));
}

}  // namespace spool
