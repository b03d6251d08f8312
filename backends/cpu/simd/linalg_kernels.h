// What the inner loops of the factorisations work on. They compute in f64.
#pragma once

#include <cstdint>

namespace spool::internal {

// Dense rows that start `stride` apart.
template <class T>
struct RowSet {
  const T* first;
  int64_t stride;
  int64_t count;
  int64_t length;
};

template <class T>
struct RowKernels {
  // out = (out - the sum of each row times its factor) / divisor.
  void (*eliminate)(const RowSet<T>& rows, const double* factors, int64_t factor_stride, double divisor, double* out);
  // The product of each row with x.
  void (*dots)(const RowSet<T>& rows, const double* x, double* products);
};

// Row i is to lose factors[0][i] * vectors[0] + factors[1][i] * vectors[1].
struct RankTwoUpdate {
  RankTwoUpdate From(int64_t row, int64_t column) const {
    return {{factors[0] + row, factors[1] + row}, {vectors[0] + column, vectors[1] + column}};
  }

  const double* factors[2];
  const double* vectors[2];
};

// The sum of weight / (pole - x), and its derivative.
struct PoleSum {
  double value;
  double slope;
};

// Up to kMatricesAtOnce small matrices, side by side: their row-major elements are that far apart. Those up to a whole
// vector are read and written.
inline constexpr int64_t kMatricesAtOnce = 24;
struct SmallMatrices {
  int64_t count;
  int64_t rows;
  int64_t columns;
  int64_t b_rows;
  int64_t b_columns;
  bool upper;
  double* a;
  double* b;
  double* values;
  // 1 for a matrix that is done. Any other needs the care that a large one gets.
  double* done;
};

struct LinalgKernels {
  // Applies the update, and then does `dots`.
  void (*update_and_dot)(const RowSet<double>& rows, const RankTwoUpdate& update, const double* x, double* products);
  PoleSum (*sum_poles)(const double* poles, const double* weights, int64_t count, double x);
  // NaN if an element is.
  double (*greatest_magnitude)(const double* x, int64_t count);

  // a -> its factor.
  void (*small_cholesky)(const SmallMatrices& matrices);
  // b -> the solution. The first gives the determinant as the value.
  void (*small_solve)(const SmallMatrices& matrices);
  void (*small_triangular)(const SmallMatrices& matrices);
  // The vectors go to b.
  void (*small_eigh)(const SmallMatrices& matrices);
  // a -> r in its first rows, and q goes to b.
  void (*small_qr)(const SmallMatrices& matrices);
  // a -> the factor that has its shape, which is u if both do. The other goes to b.
  void (*small_svd)(const SmallMatrices& matrices);
};

}  // namespace spool::internal
