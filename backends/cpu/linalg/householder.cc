#include <spool/backends/cpu/linalg/householder.h>

#include <algorithm>
#include <cmath>

namespace spool::internal {
namespace {

constexpr int64_t kReflectionsAtOnce = 32;

struct Reflection {
  // What is left of the vector, in its first element.
  double length;
  double tau = 0;
  // What the rest of it was multiplied by.
  double tail_factor = 0;
};

// Leaves the length in x[0], and the rest of the reflection's vector after that.
Reflection Reflect(const Workspace& work, double* x, int64_t count) {
  const double tail = work.Dot(x + 1, x + 1, count - 1);
  if (tail <= 0x1p-900) return {x[0]};
  const double length = -std::copysign(std::sqrt(x[0] * x[0] + tail), x[0]);
  const Reflection reflection{length, (length - x[0]) / length, 1 / (x[0] - length)};
  Block{x + 1, 1, count - 1, 0}.Scale(reflection.tail_factor);
  x[0] = length;
  return reflection;
}

// With the 1 that it starts with.
void CopyVector(const double* stored, int64_t count, double* whole) {
  std::copy_n(stored, count, whole);
  whole[0] = 1;
}

void UpdateRow(const Workspace& work, const Block& a, const RankTwoUpdate& update, int64_t row, int64_t column) {
  double unused = 0;
  work.kernels().update_and_dot(a.From(row, column).Rows(0, 1).row_set(), update.From(row, column),
                                update.vectors[0] + column, &unused);
}

// Some reflections, whose vectors start on the diagonal of `stored`, are 1 - V^T T V for a triangular T.
void ReflectAtOnce(const Workspace& work, const Block& stored, const double* taus, bool last_first, const Block& c) {
  const int64_t count = stored.rows;
  if (c.rows == 0) return;
  const Matrix v = work.Load(stored.any(), count, stored.columns);
  for (int64_t i = 0; i < count; ++i) {
    std::fill_n(v[i], i, 0.0);
    v[i][i] = 1;
  }
  const Matrix turned = work.Load(v.any().Transposed(), v.columns, count);
  const Matrix gram = work.Allocate(count, count);
  work.Multiply(gram, v.view(), turned.view(), v.columns);
  // This is minus the transpose of T, for the first reflection first.
  const Matrix t = work.Allocate(count, count);
  t.Fill(0);
  for (int64_t i = 0; i < count; ++i) {
    work.row_kernels().eliminate(t.Part(0, 0, i, i).row_set(), gram[i], 1, 1, t[i]);
    t.Rows(i, 1).Scale(taus[i]);
    t[i][i] = -taus[i];
  }
  const Matrix along = work.Allocate(c.rows, count);
  const Matrix factors = work.Allocate(c.rows, count);
  work.Multiply(along, c.view(), turned.view(), v.columns);
  work.Multiply(factors, along.view(), last_first ? t.view() : t.view().Transposed(), count);
  work.Multiply(c, factors.view(), v.view(), count, /*accumulate=*/true);
}

// One pass over the later rows applies a reflection, and multiplies by the next one's vector.
void FactorLqPanel(const Workspace& work, const Block& a, double* taus) {
  const double zeros[kReflectionsAtOnce] = {};
  double factors[kReflectionsAtOnce] = {};
  Doubles v(a.columns);
  Doubles next_v(a.columns);
  for (int64_t i = 0; i < a.rows; ++i) {
    const RankTwoUpdate pending{{factors, zeros}, {v.data(), v.data()}};
    UpdateRow(work, a, pending, i, i);
    taus[i] = Reflect(work, a[i] + i, a.columns - i).tau;
    CopyVector(a[i] + i, a.columns - i, next_v.data() + i);
    work.kernels().update_and_dot(a.From(i + 1, i).row_set(), pending.From(i + 1, i), next_v.data() + i,
                                  factors + i + 1);
    for (int64_t k = i + 1; k < a.rows; ++k) {
      factors[k] *= taus[i];
      a[k][i] -= factors[k];
    }
    v.swap(next_v);
  }
}

}  // namespace

void Reflections::Apply(const Workspace& work, const Block& c, bool from_identity) const {
  const int64_t count = std::ssize(taus);
  for (int64_t first = (count - 1) / kReflectionsAtOnce * kReflectionsAtOnce; first >= 0 && count > 0;
       first -= kReflectionsAtOnce) {
    ReflectAtOnce(work, vectors.From(first, first + offset).Rows(0, std::min(kReflectionsAtOnce, count - first)),
                  taus.data() + first, /*last_first=*/true, c.From(from_identity ? first : 0, first + offset));
  }
}

Reflections FactorLq(const Workspace& work, const Block& a) {
  const int64_t count = std::min(a.rows, a.columns);
  Reflections reflections{a, 0, Doubles(count)};
  for (int64_t first = 0; first < count; first += kReflectionsAtOnce) {
    const Block panel = a.From(first, first).Rows(0, std::min(kReflectionsAtOnce, count - first));
    FactorLqPanel(work, panel, reflections.taus.data() + first);
    ReflectAtOnce(work, panel, reflections.taus.data() + first, /*last_first=*/false,
                  a.From(first + panel.rows, first));
  }
  return reflections;
}

// One pass over the rest of the triangle applies a reflection from both sides, and multiplies by the next one's vector.
Reflections Tridiagonalise(const Workspace& work, const Block& a, TwoDiagonals& tridiagonal) {
  const int64_t n = a.rows;
  Reflections reflections{a, 1, Doubles(n - 1)};
  tridiagonal = {Doubles(n), Doubles(n - 1)};
  // Each is zero where the matrix is finished. a is still to lose v w^T + w v^T.
  Doubles v(n);
  Doubles w(n);
  Doubles next_v(n);
  Doubles next_w(n);
  for (int64_t i = 0; i < n; ++i) {
    const RankTwoUpdate pending{{v.data(), w.data()}, {w.data(), v.data()}};
    UpdateRow(work, a, pending, i, i);
    tridiagonal.main[i] = a[i][i];
    if (i == n - 1) break;
    const Reflection reflection = Reflect(work, a[i] + i + 1, n - i - 1);
    tridiagonal.next[i] = reflection.length;
    reflections.taus[i] = reflection.tau;
    std::fill_n(next_v.begin(), i + 1, 0.0);
    CopyVector(a[i] + i + 1, n - i - 1, next_v.data() + i + 1);

    // Until it is whole, next_w has minus the product.
    std::ranges::fill(next_w, 0.0);
    for (int64_t row = i + 1, end = 0; row < n; row = end) {
      end = std::min(row / kRowGroup * kRowGroup + kRowGroup, n);
      double products[kRowGroup];
      work.kernels().update_and_dot(a.From(row, row).Rows(0, end - row).row_set(), pending.From(row, row),
                                    next_v.data() + row, products);
      work.row_kernels().eliminate(a.From(row, end).Rows(0, end - row).row_set(), next_v.data() + row, 1, 1,
                                   next_w.data() + end);
      for (int64_t k = row; k < end; ++k) next_w[k] -= products[k - row];
    }
    const double along = reflection.tau / 2 * work.Dot(next_w.data() + i, next_v.data() + i, n - i);
    for (int64_t k = i + 1; k < n; ++k) next_w[k] = reflection.tau * (along * next_v[k] - next_w[k]);
    v.swap(next_v);
    w.swap(next_w);
  }
  return reflections;
}

// One pass over the rest applies a reflection from each side, and does both products that the next two need: each row's
// element of the column that is to be reflected is known as soon as its product with the row's reflection is.
std::pair<Reflections, Reflections> Bidiagonalise(const Workspace& work, const Block& a, const Block& square,
                                                  TwoDiagonals& bidiagonal) {
  const int64_t n = a.rows;
  const int64_t m = a.columns;
  Reflections longer{a, 0, Doubles(n)};
  Reflections shorter{square, 1, Doubles(n - 1)};
  bidiagonal = {Doubles(n), Doubles(n - 1)};
  // a is still to lose y u^T + v x^T.
  Doubles y(n);
  Doubles u(m);
  Doubles v(n);
  Doubles x(m);
  Doubles next_u(m);
  Doubles next_x(m);
  for (int64_t i = 0; i < n; ++i) {
    const RankTwoUpdate pending{{y.data(), v.data()}, {u.data(), x.data()}};
    UpdateRow(work, a, pending, i, i);
    const Reflection along = Reflect(work, a[i] + i, m - i);
    bidiagonal.main[i] = along.length;
    longer.taus[i] = along.tau;
    if (i == n - 1) break;
    CopyVector(a[i] + i, m - i, next_u.data() + i);

    double* const column = square[i];
    std::fill(next_x.begin() + i, next_x.end(), 0.0);
    for (int64_t row = i + 1, count = 1; row < n; row += count, count = std::min(kRowGroup, n - row)) {
      const RowSet<double> rows = a.From(row, i).Rows(0, count).row_set();
      work.kernels().update_and_dot(rows, pending.From(row, i), next_u.data() + i, y.data() + row);
      for (int64_t k = row; k < row + count; ++k) {
        y[k] *= along.tau;
        column[k] = a[k][i] - y[k];
      }
      if (row > i + 1) work.row_kernels().eliminate(rows, column + row, 1, 1, next_x.data() + i);
    }
    const Reflection across = Reflect(work, column + i + 1, n - i - 1);
    bidiagonal.next[i] = across.length;
    shorter.taus[i] = across.tau;
    CopyVector(column + i + 1, n - i - 1, v.data() + i + 1);
    const double overlap = work.Dot(v.data() + i + 1, y.data() + i + 1, n - i - 1);
    for (int64_t k = i + 1; k < m; ++k)
      next_x[k] = across.tau * (a[i + 1][k] - next_x[k] * across.tail_factor - overlap * next_u[k]);
    u.swap(next_u);
    x.swap(next_x);
  }
  return {std::move(longer), std::move(shorter)};
}

}  // namespace spool::internal
