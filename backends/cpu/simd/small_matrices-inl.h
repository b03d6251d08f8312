// Factorisations of small matrices, with one in each lane. No lane affects another.
// It has no guard: it is included once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/pack-inl.h>

#include <limits>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

using Each = Pack<double>;
using Which = PackMask<double>;

constexpr double kRounding = std::numeric_limits<double>::epsilon();
constexpr int kMostSweeps = 30;

HWY_INLINE Each Magnitude(Each x) { return hn::Abs(x.raw); }
HWY_INLINE Each Root(Each x) { return hn::Sqrt(x.raw); }
HWY_INLINE Each WithSignOf(Each magnitude, Each sign) { return hn::CopySign(magnitude.raw, sign.raw); }
HWY_INLINE Which Every() { return Each(0) == 0; }

// A vector's worth of the matrices.
struct LaneMatrix {
  static LaneMatrix Dense(double* first, int64_t rows, int64_t columns) {
    return {first, rows, columns, columns * kMatricesAtOnce, kMatricesAtOnce};
  }
  LaneMatrix Transposed() const { return {first, columns, rows, column_step, row_step}; }

  HWY_INLINE Each operator()(int64_t row, int64_t column) const {
    return Each::Load(first + row * row_step + column * column_step);
  }
  HWY_INLINE void Set(int64_t row, int64_t column, Each value) const {
    value.Store(first + row * row_step + column * column_step);
  }

  double* first;
  int64_t rows;
  int64_t columns;
  int64_t row_step;
  int64_t column_step;
};

HWY_NOINLINE void SetIdentity(const LaneMatrix a) {
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < a.columns; ++j) a.Set(i, j, i == j ? 1 : 0);
  }
}

// Gives the lanes in which no product of a few elements can leave the range. Any other element becomes zero.
HWY_NOINLINE Which KeepModerate(const LaneMatrix a) {
  Which all = Every();
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < a.columns; ++j) {
      const Each size = Magnitude(a(i, j));
      const Which moderate = (size == 0) | ((Each(0x1p-100) < size) & (size < 0x1p100));
      a.Set(i, j, Select(moderate, a(i, j), Each(0)));
      all = all & moderate;
    }
  }
  return all;
}

HWY_INLINE void SwapRows(const LaneMatrix& a, Which where, int64_t i, int64_t j) {
  for (int64_t k = 0; k < a.columns; ++k) {
    const Each upper = a(i, k);
    a.Set(i, k, Select(where, a(j, k), upper));
    a.Set(j, k, Select(where, upper, a(j, k)));
  }
}

HWY_INLINE void SubtractRow(const LaneMatrix& a, int64_t from, Each factor, int64_t row, int64_t first_column) {
  for (int64_t k = first_column; k < a.columns; ++k) a.Set(from, k, MulAdd(-factor, a(row, k), a(from, k)));
}

HWY_INLINE Each RowProduct(const LaneMatrix& a, int64_t i, const LaneMatrix& b, int64_t j, int64_t begin, int64_t end) {
  Each sum = 0;
  for (int64_t k = begin; k < end; ++k) sum = MulAdd(a(i, k), b(j, k), sum);
  return sum;
}

Which LaneCholesky(const LaneMatrix a, LaneMatrix, LaneMatrix, bool) {
  Which regular = KeepModerate(a);
  for (int64_t j = 0; j < a.rows; ++j) {
    const Each square = a(j, j) - RowProduct(a, j, a, j, 0, j);
    regular = regular & (Magnitude(a(j, j)) * 1e-6 < square);
    const Each pivot = Root(Select(regular, square, Each(1)));
    a.Set(j, j, pivot);
    for (int64_t i = j + 1; i < a.rows; ++i) {
      a.Set(i, j, Select(regular, (a(i, j) + a(j, i)) * 0.5 - RowProduct(a, i, a, j, 0, j), Each(0)) / pivot);
      a.Set(j, i, 0);
    }
  }
  return regular;
}

HWY_NOINLINE Which LaneTriangular(const LaneMatrix a, const LaneMatrix b, LaneMatrix, bool upper) {
  const LaneMatrix sides = b.Transposed();
  for (int64_t turn = 0; turn < a.rows; ++turn) {
    const int64_t i = upper ? a.rows - 1 - turn : turn;
    for (int64_t k = 0; k < b.columns; ++k)
      b.Set(i, k, (b(i, k) - RowProduct(a, i, sides, k, upper ? i + 1 : 0, upper ? a.rows : i)) / a(i, i));
  }
  return Every();
}

// Brings the largest element of the row near 1, by a power of two, and gives the inverse of that.
HWY_INLINE Each EquilibrateRow(const LaneMatrix& a, const LaneMatrix& b, int64_t row) {
  Each greatest = 0x1p-100;
  for (int64_t k = 0; k < a.columns; ++k) greatest = hn::Max(greatest.raw, Magnitude(a(row, k)).raw);
  const Each power = hn::And(greatest.raw, Each(std::numeric_limits<double>::infinity()).raw);
  const Each scale = Each(1) / power;
  for (int64_t k = 0; k < a.columns; ++k) a.Set(row, k, a(row, k) * scale);
  for (int64_t k = 0; k < b.columns; ++k) b.Set(row, k, b(row, k) * scale);
  return power;
}

Which LaneSolve(const LaneMatrix a, const LaneMatrix b, const LaneMatrix values, bool) {
  Which regular = KeepModerate(a);
  Each determinant = 1;
  for (int64_t i = 0; i < a.rows; ++i) determinant = determinant * EquilibrateRow(a, b, i);
  for (int64_t j = 0; j < a.rows; ++j) {
    for (int64_t i = j + 1; i < a.rows; ++i) {
      const Which larger = Magnitude(a(j, j)) < Magnitude(a(i, j));
      SwapRows(a, larger, i, j);
      SwapRows(b, larger, i, j);
      determinant = Select(larger, -determinant, determinant);
    }
    regular = regular & (Each(1e-6) < Magnitude(a(j, j)));
    const Each pivot = Select(regular, a(j, j), Each(1));
    a.Set(j, j, pivot);
    determinant = determinant * pivot;
    for (int64_t i = j + 1; i < a.rows; ++i) {
      const Each factor = a(i, j) / pivot;
      SubtractRow(a, i, factor, j, j + 1);
      SubtractRow(b, i, factor, j, 0);
    }
  }
  values.Set(0, 0, determinant);
  LaneTriangular(a, b, values, /*upper=*/true);
  return regular;
}

// Jacobi's rotation, which makes [[first, off], [off, second]] diagonal. It is the identity outside `wanted`.
struct LaneRotation {
  HWY_INLINE LaneRotation(Which wanted, Each first, Each second, Each off) {
    const Each half_gap = Select(wanted, (second - first) * 0.5, Each(1));
    off = Select(wanted, off, Each(0));
    tangent = off / (half_gap + WithSignOf(Root(MulAdd(half_gap, half_gap, off * off)), half_gap));
    cosine = Each(1) / Root(MulAdd(tangent, tangent, Each(1)));
    sine = tangent * cosine;
    where = wanted;
  }

  HWY_INLINE void Turn(const LaneMatrix& a, int64_t p, int64_t q) const {
    for (int64_t k = 0; k < a.columns; ++k) {
      const Each x = a(p, k);
      const Each y = a(q, k);
      a.Set(p, k, Select(where, MulAdd(cosine, x, -sine * y), x));
      a.Set(q, k, Select(where, MulAdd(sine, x, cosine * y), y));
    }
  }

  Each tangent;
  Each cosine;
  Each sine;
  Which where;
};

// Sweeps over the pairs of rows until rotate(p, q), which gives the lanes that it turned, turns none.
template <class Rotate>
HWY_INLINE Which SweepPairs(int64_t size, const Rotate& rotate) {
  Which settled = !Every();
  for (int sweep = 0; sweep < kMostSweeps && !AllOf(settled); ++sweep) {
    settled = Every();
    for (int64_t p = 0; p < size; ++p) {
      for (int64_t q = p + 1; q < size; ++q) settled = settled & !rotate(p, q);
    }
  }
  return settled;
}

// Moves the rows of two matrices with their values.
HWY_NOINLINE void SortRows(const LaneMatrix values, bool descending, const LaneMatrix a, const LaneMatrix b) {
  for (int64_t i = 1; i < values.rows; ++i) {
    for (int64_t j = i; j > 0; --j) {
      const Which disordered = descending ? values(j - 1, 0) < values(j, 0) : values(j, 0) < values(j - 1, 0);
      for (const LaneMatrix& rows : {values, a, b}) SwapRows(rows, disordered, j - 1, j);
    }
  }
}

Which LaneEigh(const LaneMatrix a, const LaneMatrix b, const LaneMatrix values, bool) {
  const Which regular = KeepModerate(a);
  const LaneMatrix vectors = b.Transposed();
  SetIdentity(vectors);
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < i; ++j) {
      a.Set(i, j, (a(i, j) + a(j, i)) * 0.5);
      a.Set(j, i, a(i, j));
    }
  }
  const Which settled = SweepPairs(a.rows, [&](int64_t p, int64_t q) HWY_ATTR {
    const Each first = a(p, p);
    const Each second = a(q, q);
    const Each off = a(p, q);
    const Which wanted = MulAdd(Magnitude(first * second), Each(kRounding * kRounding / 4), Each(0x1p-600)) < off * off;
    if (AllOf(!wanted)) return wanted;
    const LaneRotation rotation(wanted, first, second, off);
    rotation.Turn(a, p, q);
    rotation.Turn(vectors, p, q);
    a.Set(p, p, Select(wanted, MulAdd(-rotation.tangent, off, first), first));
    a.Set(q, q, Select(wanted, MulAdd(rotation.tangent, off, second), second));
    a.Set(p, q, Select(wanted, Each(0), off));
    a.Set(q, p, a(p, q));
    for (int64_t k = 0; k < a.rows; ++k) {
      a.Set(k, p, a(p, k));
      a.Set(k, q, a(q, k));
    }
    return wanted;
  });
  for (int64_t i = 0; i < a.rows; ++i) values.Set(i, 0, a(i, i));
  SortRows(values, /*descending=*/false, vectors, {});
  return regular & settled;
}

// Turns the longer vectors of a until they are orthogonal.
Which LaneSvd(const LaneMatrix a, const LaneMatrix b, const LaneMatrix values, bool) {
  constexpr double kLeastSquare = 0x1p-400;
  Which regular = KeepModerate(a);
  const LaneMatrix longer = a.rows >= a.columns ? a.Transposed() : a;
  const LaneMatrix shorter = a.rows >= a.columns ? b : b.Transposed();
  SetIdentity(shorter);
  const auto product = [&](int64_t p, int64_t q)
                           HWY_ATTR { return RowProduct(longer, p, longer, q, 0, longer.columns); };
  const Which settled = SweepPairs(longer.rows, [&](int64_t p, int64_t q) HWY_ATTR {
    const Each first = product(p, p);
    const Each second = product(q, q);
    const Each off = product(p, q);
    const Which wanted = (first * second * (static_cast<double>(longer.columns) * kRounding * kRounding) < off * off) &
                         (Each(kLeastSquare) < first) & (Each(kLeastSquare) < second);
    if (AllOf(!wanted)) return wanted;
    const LaneRotation rotation(wanted, first, second, off);
    rotation.Turn(longer, p, q);
    rotation.Turn(shorter, p, q);
    return wanted;
  });
  for (int64_t i = 0; i < longer.rows; ++i) {
    regular = regular & (Each(kLeastSquare) < product(i, i));
    values.Set(i, 0, Root(Select(regular, product(i, i), Each(1))));
    for (int64_t k = 0; k < longer.columns; ++k) longer.Set(i, k, longer(i, k) / values(i, 0));
  }
  SortRows(values, /*descending=*/true, longer, shorter);
  return regular & settled;
}

// Applies reflection j, whose vector follows a 1 in that row of `reflections`, to the rows of a from `first`.
HWY_NOINLINE void ReflectRows(const LaneMatrix reflections, const LaneMatrix taus, int64_t j, const LaneMatrix a,
                              int64_t first) {
  for (int64_t i = first; i < a.rows; ++i) {
    const Each along = (a(i, j) + RowProduct(a, i, reflections, j, j + 1, a.columns)) * taus(j, 0);
    a.Set(i, j, a(i, j) - along);
    for (int64_t k = j + 1; k < a.columns; ++k) a.Set(i, k, MulAdd(-along, reflections(j, k), a(i, k)));
  }
}

Which LaneQr(const LaneMatrix a, const LaneMatrix q, const LaneMatrix taus, bool) {
  const Which regular = KeepModerate(a);
  const LaneMatrix columns = a.Transposed();
  for (int64_t j = 0; j < q.columns; ++j) {
    const Each head = a(j, j);
    const Each tail = RowProduct(columns, j, columns, j, j + 1, a.rows);
    const Which reflects = Each(0x1p-900) < tail;
    const Each length = -WithSignOf(Root(Select(reflects, MulAdd(head, head, tail), Each(1))), head);
    taus.Set(j, 0, Select(reflects, (length - head) / length, Each(0)));
    a.Set(j, j, Select(reflects, length, head));
    for (int64_t i = j + 1; i < a.rows; ++i) a.Set(i, j, a(i, j) / (head - length));
    ReflectRows(columns, taus, j, columns, j + 1);
  }
  SetIdentity(q);
  for (int64_t j = q.columns - 1; j >= 0; --j) {
    ReflectRows(columns, taus, j, q.Transposed(), j);
    for (int64_t i = j + 1; i < a.rows; ++i) a.Set(i, j, 0);
  }
  return regular;
}

using LaneFactorisation = Which (*)(LaneMatrix a, LaneMatrix b, LaneMatrix values, bool upper);

template <LaneFactorisation kFactorise>
void InLanes(const SmallMatrices& m) {
  const int64_t least = std::min(m.rows, m.columns);
  for (int64_t at = 0; at < m.count; at += Each::kLanes) {
    const LaneMatrix b = LaneMatrix::Dense(m.b + at, m.b_rows, m.b_columns);
    const Which done = kFactorise(LaneMatrix::Dense(m.a + at, m.rows, m.columns), b,
                                  LaneMatrix::Dense(m.values + at, least, 1), m.upper);
    Select(done, Each(1), Each(0)).Store(m.done + at);
  }
}

void InstallSmallMatrices(SimdKernels& kernels) {
  kernels.linalg.small_cholesky = InLanes<LaneCholesky>;
  kernels.linalg.small_solve = InLanes<LaneSolve>;
  kernels.linalg.small_triangular = InLanes<LaneTriangular>;
  kernels.linalg.small_eigh = InLanes<LaneEigh>;
  kernels.linalg.small_qr = InLanes<LaneQr>;
  kernels.linalg.small_svd = InLanes<LaneSvd>;
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
