#include <spool/backends/cpu/linalg/householder.h>
#include <spool/backends/cpu/linalg/secular.h>
#include <spool/backends/cpu/linalg/spectrum.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace spool::internal {
namespace {

// Values near 1 that are closer than this count as equal, and so does a z to zero.
constexpr double kNegligible = 8 * kEpsilon;

Indices FirstIndices(int64_t count) {
  Indices indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

// Equal values keep their order.
Indices SortedOrder(const double* values, int64_t count, bool descending = false) {
  Indices order = FirstIndices(count);
  const double sign = descending ? -1 : 1;
  std::ranges::sort(order, {}, [=](int64_t i) { return std::pair(sign * values[i], i); });
  return order;
}

Doubles Picked(const double* values, const Indices& order, double factor = 1) {
  Doubles picked(order.size());
  std::ranges::transform(order, picked.begin(), [=](int64_t i) { return values[i] * factor; });
  return picked;
}

// The vectors of two halves, as rows. At first each is zero in the other half's columns, which products make use of.
class HalfVectors {
 public:
  HalfVectors(const Block& rows, int64_t split) : rows_(rows), split_(split), halves_(rows.rows, kSecond) {
    std::fill_n(halves_.begin(), split, kFirst);
  }

  // Turns two vectors so that the second would get all of (z_from, z_to).
  void Gather(int64_t from, int64_t to, double z_from, double z_to) {
    // Numbers that are too small to be normal would give a sine and a cosine whose squares do not add up to 1.
    if (z_from == 0 && z_to == 0) return;
    const double scale = ScaleFor(std::max(std::abs(z_from), std::abs(z_to)));
    z_from *= scale;
    z_to *= scale;
    const double length = std::sqrt(z_from * z_from + z_to * z_to);
    const double cosine = z_to / length;
    const double sine = z_from / length;
    for (int64_t k = 0; k < rows_.columns; ++k) {
      const double x = rows_[from][k];
      rows_[from][k] = cosine * x - sine * rows_[to][k];
      rows_[to][k] = sine * x + cosine * rows_[to][k];
    }
    halves_[from] = halves_[to] = halves_[from] | halves_[to];
  }

  // Replaces the `chosen` vectors by the sums of them that the rows of `weights` give, scaled to a length of 1.
  void Mix(const Workspace& work, const Indices& chosen, const Block& weights) const {
    const int64_t count = weights.rows;
    for (int64_t i = 0; i < count; ++i)
      weights.Rows(i, 1).Scale(1 / std::sqrt(work.Dot(weights[i], weights[i], count)));
    const Matrix mixed = work.Allocate(count, rows_.columns);
    for (const int half : {kFirst, kSecond}) {
      const int64_t first = half == kFirst ? 0 : split_;
      const int64_t width = half == kFirst ? split_ : rows_.columns - split_;
      Indices used = FirstIndices(count);
      std::erase_if(used, [&](int64_t j) { return (halves_[chosen[j]] & half) == 0; });
      const int64_t depth = std::ssize(used);
      const Matrix factors = work.Allocate(count, depth);
      const Matrix parts = work.Allocate(depth, width);
      for (int64_t i = 0; i < count; ++i)
        std::ranges::transform(used, factors[i], [row = weights[i]](int64_t j) { return row[j]; });
      for (int64_t j = 0; j < depth; ++j) std::copy_n(rows_[chosen[used[j]]] + first, width, parts[j]);
      work.Multiply(mixed.Part(0, first, count, width), factors.view(), parts.view(), depth);
    }
    for (int64_t i = 0; i < count; ++i) std::copy_n(mixed[i], rows_.columns, rows_[chosen[i]]);
  }

 private:
  static constexpr int kFirst = 1;
  static constexpr int kSecond = 2;

  Block rows_;
  int64_t split_;
  PooledVector<int> halves_;
};

// In place, from the differences.
void DivideInto(const Doubles& z, const Block& differences) {
  for (int64_t i = 0; i < differences.rows; ++i)
    std::transform(z.begin(), z.end(), differences[i], differences[i], std::divides());
}

// Cuppen's method: the matrix is its two halves, each less something, plus z z^T. `vectors` starts as an identity.
void DiagonaliseTridiagonal(const Workspace& work, double* values, const double* next, const Block& vectors) {
  const int64_t n = vectors.rows;
  if (n == 1) return;
  const int64_t half = n / 2;
  const double link = next[half - 1];
  values[half - 1] -= std::abs(link);
  values[half] -= std::abs(link);
  DiagonaliseTridiagonal(work, values, next, vectors.Part(0, 0, half, half));
  DiagonaliseTridiagonal(work, values + half, next + half, vectors.From(half, half));

  const double scale = ScaleFor(std::max(work.kernels().greatest_magnitude(values, n), std::abs(link)));
  const double size = std::sqrt(std::abs(link) * scale);
  Doubles z(n);
  for (int64_t i = 0; i < n; ++i)
    z[i] = i < half ? size * vectors[i][half - 1] : std::copysign(size, link) * vectors[i][half];
  HalfVectors halves(vectors, half);
  Indices kept;
  for (const int64_t i : SortedOrder(values, n)) {
    if (std::abs(z[i]) * size <= kNegligible / 2) continue;
    if (!kept.empty()) {
      const int64_t last = kept.back();
      const double square = z[last] * z[last] + z[i] * z[i];
      const double gap = values[i] - values[last];
      if (gap * scale * std::abs(z[last] * z[i]) <= kNegligible / 2 * square) {
        halves.Gather(last, i, z[last], z[i]);
        values[last] += gap * z[last] * z[last] / square;
        values[i] -= gap * z[last] * z[last] / square;
        z[i] = std::sqrt(square);
        kept.pop_back();
      }
    }
    kept.push_back(i);
  }
  if (kept.empty()) return;

  Doubles roots = Picked(values, kept, scale);
  z = Picked(z.data(), kept);
  const Matrix weights = SolveSecular(work, /*squares=*/false, roots, z);
  DivideInto(z, weights);
  halves.Mix(work, kept, weights);
  for (size_t i = 0; i < kept.size(); ++i) values[kept[i]] = roots[i] / scale;
}

// Joins the halves of a bidiagonal matrix: in their vectors, it is diagonal but for the `middle` row, which is z. The
// value there is zero, and all are scaled by `scale` to be near 1 at most, as z is already.
void JoinSingular(const Workspace& work, double* values, double scale, Doubles z, int64_t middle, HalfVectors& left,
                  HalfVectors& right) {
  Indices kept;
  for (const int64_t i : SortedOrder(values, std::ssize(z))) {
    if (i == middle || std::abs(z[i]) <= kNegligible) continue;
    if (values[i] * scale <= kNegligible) {
      right.Gather(i, middle, z[i], z[middle]);
      z[middle] = std::hypot(z[i], z[middle]);
      continue;
    }
    if (!kept.empty() && (values[i] - values[kept.back()]) * scale <= kNegligible) {
      for (HalfVectors* side : {&left, &right}) side->Gather(kept.back(), i, z[kept.back()], z[i]);
      z[i] = std::hypot(z[kept.back()], z[i]);
      kept.pop_back();
    }
    kept.push_back(i);
  }
  Indices of_left = kept;
  of_left.insert(of_left.begin(), middle);
  // Without the middle column, the matrix has a singular value of zero, whose left vector the secular equation leaves
  // out.
  const int64_t null = std::abs(z[middle]) <= kNegligible ? 1 : 0;
  if (null == 0) kept = of_left;
  Doubles roots = Picked(values, kept, scale);
  const Doubles poles = roots;
  values[middle] = std::abs(z[middle]) / scale;
  const double null_sign = z[middle] < 0 ? -1 : 1;
  z = Picked(z.data(), kept);
  const Matrix weights = SolveSecular(work, /*squares=*/true, roots, z);
  DivideInto(z, weights);

  const Matrix left_weights = work.Allocate(std::ssize(of_left), std::ssize(of_left));
  for (int64_t i = 0; i < weights.rows; ++i) {
    for (int64_t j = 0; j < weights.rows; ++j) left_weights[null + i][null + j] = poles[j] * weights[i][j];
    left_weights[null + i][0] = -1;
    if (null == 1) left_weights[0][1 + i] = -null_sign * z[i] / poles[i];
    values[kept[i]] = roots[i] / scale;
  }
  if (null == 1) left_weights[0][0] = null_sign;
  left.Mix(work, of_left, left_weights);
  right.Mix(work, kept, weights);
}

// Gu and Eisenstat's method. Both sets of vectors start as identities. There may be one more on the right, for a matrix
// with one more column, and that ends as the vector which the matrix takes to zero.
void DiagonaliseBidiagonal(const Workspace& work, double* values, const double* next, const Block& left,
                           const Block& right) {
  const int64_t n = left.rows;
  if (n == 0) return;
  const int64_t middle = n / 2;
  const int64_t after = middle + 1;
  const double on_diagonal = std::exchange(values[middle], 0);
  const double beside = after < right.rows ? next[middle] : 0;
  DiagonaliseBidiagonal(work, values, next, left.Part(0, 0, middle, middle), right.Part(0, 0, after, after));
  DiagonaliseBidiagonal(work, values + after, next + after, left.From(after, after), right.From(after, after));

  const double scale =
      ScaleFor(std::max({work.kernels().greatest_magnitude(values, n), std::abs(on_diagonal), std::abs(beside)}));
  Doubles z(right.rows);
  for (int64_t i = 0; i < right.rows; ++i)
    z[i] = i < after ? on_diagonal * scale * right[i][middle] : beside * scale * right[i][after];
  HalfVectors lefts(left, after);
  HalfVectors rights(right, after);
  if (right.rows > n) {
    rights.Gather(n, middle, z[n], z[middle]);
    z[middle] = std::hypot(z[n], z[middle]);
    z.pop_back();
  }
  JoinSingular(work, values, scale, std::move(z), middle, lefts, rights);
}

// Some vectors in another order, with zeros after them, taken back through the reflections.
Matrix Reflected(const Workspace& work, const Block& vectors, const Indices& order, const Reflections& reflections) {
  Matrix result = work.Allocate(vectors.rows, reflections.vectors.columns);
  result.From(0, vectors.columns).Fill(0);
  for (int64_t i = 0; i < vectors.rows; ++i) std::copy_n(vectors[order[i]], vectors.columns, result[i]);
  reflections.Apply(work, result);
  return result;
}

}  // namespace

Eigensystem FindEigensystem(const Workspace& work, const Block& a) {
  const double scale = ScaleFor(work.GreatestMagnitude(a));
  a.Scale(scale);
  TwoDiagonals tridiagonal;
  const Reflections reflections = Tridiagonalise(work, a, tridiagonal);
  const Matrix vectors = work.Identity(a.rows, a.rows);
  DiagonaliseTridiagonal(work, tridiagonal.main.data(), tridiagonal.next.data(), vectors);
  const Indices order = SortedOrder(tridiagonal.main.data(), a.rows);
  return {Picked(tridiagonal.main.data(), order, 1 / scale), Reflected(work, vectors, order, reflections)};
}

SingularSystem FindSingularSystem(const Workspace& work, const Block& a) {
  const int64_t n = a.rows;
  const double scale = ScaleFor(work.GreatestMagnitude(a));
  a.Scale(scale);
  const Matrix square = work.Allocate(n, n);
  square.Fill(0);
  // Products do most of the work on long rows.
  if (a.columns > 2 * n) {
    const Reflections q = FactorLq(work, a);
    for (int64_t i = 0; i < n; ++i) std::copy_n(a[i], i + 1, square[i]);
    SingularSystem system = FindSingularSystem(work, square);
    const Indices same = FirstIndices(n);
    return {Picked(system.values.data(), same, 1 / scale), std::move(system.shorter),
            Reflected(work, system.longer, same, q)};
  }
  TwoDiagonals bidiagonal;
  const auto [longer, shorter] = Bidiagonalise(work, a, square, bidiagonal);
  const Matrix left = work.Identity(n, n);
  const Matrix right = work.Identity(n, n);
  DiagonaliseBidiagonal(work, bidiagonal.main.data(), bidiagonal.next.data(), left, right);
  const Indices order = SortedOrder(bidiagonal.main.data(), n, /*descending=*/true);
  return {Picked(bidiagonal.main.data(), order, 1 / scale), Reflected(work, right, order, shorter),
          Reflected(work, left, order, longer)};
}

}  // namespace spool::internal
