#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/linalg/elimination.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace spool::internal {
namespace {

constexpr int64_t kLeafSize = 8;
constexpr double kSmallPivot = 1e-6;

// Whole leaves, so that the products are of whole vectors.
int64_t FirstHalf(int64_t count) { return (count / 2 + kLeafSize - 1) / kLeafSize * kLeafSize; }

MatrixView<double> ViewFrom(MatrixView<double> a, int64_t row, int64_t column) {
  return {a.At(row, column), a.row_stride, a.column_stride};
}

void SwapRows(const Block& a, int64_t i, int64_t j) {
  if (i != j) std::swap_ranges(a[i], a[i] + a.columns, a[j]);
}

// A few unknowns at a time: dense rows first take away all that is known, and dense columns pass on what was found.
template <class T>
void SubstituteFrom(const RowKernels<T>& kernels, MatrixView<T> a, bool upper, absl::Span<double> b) {
  const int64_t n = std::ssize(b);
  for (int64_t done = 0; done < n; done += 4) {
    const int64_t count = std::min<int64_t>(4, n - done);
    const int64_t first = upper ? n - done - count : done;
    const int64_t known = upper ? first + count : 0;
    double sums[4] = {};
    if (a.column_stride == 1) kernels.dots({a.At(first, known), a.row_stride, count, done}, b.data() + known, sums);
    for (int64_t turn = 0; turn < count; ++turn) {
      const int64_t i = upper ? first + count - 1 - turn : first + turn;
      double rest = b[i] - sums[i - first];
      for (int64_t j = upper ? i + 1 : first; j < (upper ? first + count : i); ++j) rest -= *a.At(i, j) * b[j];
      b[i] = rest / *a.At(i, i);
    }
    const int64_t unknown = upper ? 0 : first + count;
    if (a.column_stride != 1)
      kernels.eliminate({a.At(unknown, first), a.column_stride, count, n - done - count}, b.data() + first, 1, 1,
                        b.data() + unknown);
  }
}

// `a` starts on the diagonal, and reaches to the last column.
bool FactorRows(const Workspace& work, const Block& a) {
  if (a.rows <= kLeafSize) {
    for (int64_t i = 0; i < a.rows; ++i) {
      double square = a[i][i];
      for (int64_t k = 0; k < i; ++k) square -= a[k][i] * a[k][i];
      if (!(square > 0)) return false;
      a[i][i] = std::sqrt(square);
      work.row_kernels().eliminate(a.Rows(0, i).From(0, i + 1).row_set(), a[0] + i, a.stride, a[i][i], a[i] + i + 1);
    }
    return true;
  }
  constexpr int64_t kBand = 96;
  const int64_t half = FirstHalf(a.rows);
  if (!FactorRows(work, a.Rows(0, half))) return false;
  for (int64_t row = half; row < a.rows; row += kBand) {
    const MatrixView<double> above = a.From(0, row).view();
    work.Subtract(a.From(row, row).Rows(0, std::min(kBand, a.rows - row)), above.Transposed(), above, half);
  }
  return FactorRows(work, a.From(half, half));
}

// With P a Q = L D U, where L and U have ones on their diagonals, the adjugate is +-Q U^-1 adj(D) L^-1 P. Full pivoting
// leaves any zeros in D alone, whose adjugate needs no division.
Matrix CofactorsByFullPivoting(const Workspace& work, const Block& given) {
  const int64_t n = given.rows;
  Matrix a = work.Load(given.any(), n, n);
  Indices rows(n);
  Indices columns(n);
  std::iota(rows.begin(), rows.end(), 0);
  std::iota(columns.begin(), columns.end(), 0);
  Doubles greatest(n);
  ScaledProduct sign;
  for (int64_t k = 0; k < n; ++k) {
    for (int64_t row = k; row < n; ++row) greatest[row] = work.kernels().greatest_magnitude(a[row] + k, n - k);
    const int64_t i = std::max_element(greatest.begin() + k, greatest.end()) - greatest.begin();
    const int64_t j = std::ranges::max_element(a[i] + k, a[i] + n, {}, [](double x) { return std::abs(x); }) - a[i];
    SwapRows(a, k, i);
    for (int64_t row = 0; row < n; ++row) std::swap(a[row][k], a[row][j]);
    std::swap(rows[k], rows[i]);
    std::swap(columns[k], columns[j]);
    sign = sign * ((i != k) != (j != k) ? -1 : 1);
    for (int64_t row = k + 1; row < n && a[k][k] != 0; ++row) {
      a[row][k] /= a[k][k];
      work.row_kernels().eliminate(a.Part(k, k + 1, 1, n - k - 1).row_set(), a[row] + k, 1, 1, a[row] + k + 1);
    }
  }
  const Matrix adjugate = work.Identity(n, n);
  Substitute(work, {a.view(), /*upper=*/false, /*unit=*/true}, adjugate);
  for (int64_t i = 0; i < n; ++i) {
    ScaledProduct others = sign;
    for (int64_t j = 0; j < n; ++j) others = others * (j == i ? 1 : a[j][j]);
    adjugate.Rows(i, 1).Scale(others.Value());
    for (int64_t j = i + 1; j < n && a[i][i] != 0; ++j) a[i][j] /= a[i][i];
  }
  Substitute(work, {a.view(), /*upper=*/true, /*unit=*/true}, adjugate);
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < n; ++j) a[rows[j]][columns[i]] = adjugate[i][j];
  }
  return a;
}

}  // namespace

void Substitute(const Workspace& work, const Triangle& a, const Block& b) {
  const MatrixView<double> t = a.elements;
  if (b.rows <= 2 * kLeafSize) {
    for (int64_t turn = 0; turn < b.rows; ++turn) {
      const int64_t i = a.upper ? b.rows - 1 - turn : turn;
      const int64_t known = a.upper ? i + 1 : 0;
      work.row_kernels().eliminate(b.Rows(known, turn).row_set(), t.At(i, known), t.column_stride,
                                   a.unit ? 1 : *t.At(i, i), b[i]);
    }
    return;
  }
  const int64_t half = FirstHalf(b.rows);
  const auto [early, late] = a.upper ? std::pair{half, int64_t{0}} : std::pair{int64_t{0}, half};
  const Block solved = b.Rows(early, a.upper ? b.rows - half : half);
  const Block rest = b.Rows(late, b.rows - solved.rows);
  Substitute(work, {ViewFrom(t, early, early), a.upper, a.unit}, solved);
  work.Subtract(rest, ViewFrom(t, late, early), solved.view(), solved.rows);
  Substitute(work, {ViewFrom(t, late, late), a.upper, a.unit}, rest);
}

void SubstituteVector(const Workspace& work, AnyMatrix a, bool upper, absl::Span<double> b) {
  WithFloatType(a.dtype, [&]<class T>(T) {
    SubstituteFrom<T>(work.simd().of<T>().rows, {static_cast<const T*>(a.data), a.row_stride, a.column_stride}, upper,
                      b);
  });
}

bool FactorCholesky(const Workspace& work, const Block& a) {
  Doubles diagonal(a.rows);
  for (int64_t i = 0; i < a.rows; ++i) diagonal[i] = a[i][i];
  if (!FactorRows(work, a)) return false;
  int64_t least = 0;
  const auto share_left = [&](int64_t i) { return a[i][i] * a[i][i] / diagonal[i]; };
  for (int64_t i = 1; i < a.rows; ++i) least = share_left(i) < share_left(least) ? i : least;
  if (!(share_left(least) < kSmallPivot)) return true;
  // A singular matrix can leave a positive pivot that is nothing but rounding. It then gives an x for which x^T a x,
  // which is 1, is lost in the rounding of its terms.
  Doubles x(least + 1);
  x[least] = 1;
  SubstituteVector(work, a.any(), /*upper=*/true, absl::MakeSpan(x));
  double terms = 0;
  for (int64_t i = 0; i <= least; ++i) terms += x[i] * diagonal[i] * x[i];
  return 4 * kEpsilon * terms < 1;
}

Lu::Lu(const Workspace& work, const Block& a) : work_(work), factors_(a), swaps_(a.rows) { Factor(0, a.rows); }

// Factors `count` columns, from the diagonal down.
void Lu::Factor(int64_t first, int64_t count) {
  if (count <= kLeafSize) return FactorPanel(first, count);
  const int64_t half = FirstHalf(count);
  const int64_t middle = first + half;
  Factor(first, half);
  const Block beside = factors_.Part(first, middle, half, count - half);
  Substitute(work_, {factors_.From(first, first).view(), /*upper=*/false, /*unit=*/true}, beside);
  work_.Subtract(factors_.Part(middle, middle, factors_.rows - middle, count - half),
                 factors_.From(middle, first).view(), beside.view(), half);
  Factor(middle, count - half);
}

// It works on a transposed copy, in which a column is dense.
void Lu::FactorPanel(int64_t first, int64_t count) {
  const Block panel = factors_.Part(first, first, factors_.rows - first, count);
  const Matrix columns = work_.Load(panel.any().Transposed(), count, panel.rows);
  for (int64_t j = 0; j < count; ++j) {
    double* const column = columns[j];
    for (int64_t i = 1; i < j; ++i) {
      for (int64_t k = 0; k < i; ++k) column[i] -= columns[k][i] * column[k];
    }
    const int64_t below = panel.rows - j;
    work_.row_kernels().eliminate(columns.Part(0, j, j, below).row_set(), column, 1, 1, column + j);
    const double greatest = work_.kernels().greatest_magnitude(column + j, below);
    const int64_t chosen =
        std::find_if(column + j, column + panel.rows - 1, [=](double x) { return std::abs(x) == greatest || x != x; }) -
        column;
    swaps_[first + j] = first + chosen;
    for (int64_t k = 0; k < count; ++k) std::swap(columns[k][j], columns[k][chosen]);
    SwapRows(factors_, first + j, first + chosen);
    if (column[j] != 0) work_.row_kernels().eliminate({column, 0, 0, below - 1}, column, 0, column[j], column + j + 1);
  }
  work_.Copy(columns.any().Transposed(), panel);
}

double Lu::sign() const {
  double sign = 1;
  for (int64_t i = 0; i < factors_.rows; ++i) sign = swaps_[i] != i ? -sign : sign;
  return sign;
}

void Lu::Solve(const Block& b) const {
  for (int64_t i = 0; i < b.rows; ++i) SwapRows(b, i, swaps_[i]);
  Substitute(work_, {factors_.view(), /*upper=*/false, /*unit=*/true}, b);
  Substitute(work_, {factors_.view(), /*upper=*/true}, b);
}

void Lu::SolveTransposed(const Block& b) const {
  Substitute(work_, Triangle{factors_.view(), /*upper=*/true}.Transposed(), b);
  Substitute(work_, Triangle{factors_.view(), /*upper=*/false, /*unit=*/true}.Transposed(), b);
  for (int64_t i = b.rows - 1; i >= 0; --i) SwapRows(b, i, swaps_[i]);
}

// Hager's ascent over the corners of the unit ball, and Higham's vector of alternating signs for where that is fooled.
double Lu::EstimateNormOfInverse() const {
  const int64_t n = factors_.rows;
  const auto size = static_cast<double>(n);
  Doubles x(n);
  const Block column{x.data(), n, 1, 1};
  const auto norm_of_solution = [&] {
    Solve(column);
    return std::accumulate(x.begin(), x.end(), 0.0, [](double sum, double element) { return sum + std::abs(element); });
  };
  for (int64_t i = 0; i < n; ++i) x[i] = (i % 2 == 0 ? 1 : -1) * (1 + static_cast<double>(i) / size) / (1.5 * size);
  double estimate = norm_of_solution();
  column.Fill(1 / size);
  for (int step = 0; step < 4; ++step) {
    estimate = std::max(norm_of_solution(), estimate);
    for (double& element : x) element = std::copysign(1.0, element);
    SolveTransposed(column);
    const auto steepest = std::ranges::max_element(x, {}, [](double slope) { return std::abs(slope); });
    column.Fill(0);
    *steepest = 1;
  }
  return estimate;
}

// Rounding can leave a small pivot where there should be none, which the condition number then shows. A pivot that
// nothing was subtracted from is exact, however small, as in a triangular matrix.
bool Lu::IsSingular(double norm) const {
  bool doubtful = false;
  for (int64_t i = 0; i < factors_.rows; ++i) {
    if (pivot(i) == 0) return true;
    for (int64_t k = 0; k < i && std::abs(pivot(i)) < kSmallPivot; ++k)
      doubtful |= factors_[i][k] * factors_[k][i] != 0;
  }
  return doubtful && !(norm * EstimateNormOfInverse() * kEpsilon < 1);
}

ScaledProduct ScaledProduct::operator*(double factor) const {
  int shifts[2] = {};
  ScaledProduct result;
  result.fraction_ = std::frexp(fraction_, &shifts[0]) * std::frexp(factor, &shifts[1]);
  result.exponent_ = exponent_ + shifts[0] + shifts[1];
  return result;
}

double ScaledProduct::Value() const { return std::scalbln(fraction_, exponent_); }

// Far from singular, they are the determinant times the inverse of the transpose.
Matrix Cofactors(const Workspace& work, const Block& a) {
  const Matrix factors = work.Load(a.any().Transposed(), a.rows, a.rows);
  const Lu lu(work, factors);
  const double least = kSmallPivot * work.GreatestMagnitude(a);
  ScaledProduct determinant = ScaledProduct() * lu.sign();
  for (int64_t i = 0; i < a.rows; ++i) determinant = determinant * (std::abs(lu.pivot(i)) > least ? lu.pivot(i) : 0);
  if (!std::isnormal(determinant.Value())) return CofactorsByFullPivoting(work, a);
  Matrix cofactors = work.Identity(a.rows, a.rows);
  lu.Solve(cofactors);
  cofactors.Scale(determinant.Value());
  return std::isfinite(work.GreatestMagnitude(cofactors)) ? std::move(cofactors) : CofactorsByFullPivoting(work, a);
}

}  // namespace spool::internal
