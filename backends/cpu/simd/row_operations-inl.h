// The steps of the factorisations that are too thin to be matrix products.
// It has no guard: it is included once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/pack-inl.h>

#include <bit>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

using Wide = Pack<double>;

template <int kVectors, class T>
HWY_INLINE void EliminateColumns(const RowSet<T>& rows, const double* factors, int64_t factor_stride, double divisor,
                                 double* out, int64_t at, int64_t lanes) {
  Wide sums[kVectors];
  HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) sums[v] = LoadWide(out + at + v * Wide::kLanes, lanes);
  const T* row = rows.first + at;
  for (int64_t left = rows.count; left > 0; --left, row += rows.stride, factors += factor_stride) {
    const Wide factor = *factors;
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v)
      sums[v] = hn::NegMulAdd(factor.raw, LoadWide(row + v * Wide::kLanes, lanes).raw, sums[v].raw);
  }
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v)
    (divisor == 1 ? sums[v] : sums[v] / divisor).Store(out + at + v * Wide::kLanes, lanes);
}

template <class T>
void Eliminate(const RowSet<T>& HWY_RESTRICT rows, const double* factors, int64_t factor_stride, double divisor,
               double* out) {
  int64_t at = 0;
  for (; at + 4 * Wide::kLanes <= rows.length; at += 4 * Wide::kLanes)
    EliminateColumns<4>(rows, factors, factor_stride, divisor, out, at, Wide::kLanes);
  for (; at < rows.length; at += Wide::kLanes)
    EliminateColumns<1>(rows, factors, factor_stride, divisor, out, at, rows.length - at);
}

template <class T>
HWY_FLATTEN void RowDots(const RowSet<T>& HWY_RESTRICT rows, const double* x, double* products) {
  for (int64_t first = 0; first < rows.count; first += 4) {
    // Past the end, the last row is done again.
    const T* starts[4];
    Wide sums[2][4] = {};
    HWY_UNROLL(4)
    for (int i = 0; i < 4; ++i) starts[i] = rows.first + std::min(first + i, rows.count - 1) * rows.stride;
    const auto add = [&](Wide(&into)[4], int64_t at, int64_t lanes) HWY_ATTR {
      const Wide factor = LoadWide(x + at, lanes);
      HWY_UNROLL(4) for (int i = 0; i < 4; ++i) into[i] = MulAdd(LoadWide(starts[i] + at, lanes), factor, into[i]);
    };
    int64_t at = 0;
    for (; at + 2 * Wide::kLanes <= rows.length; at += 2 * Wide::kLanes) {
      add(sums[0], at, Wide::kLanes);
      add(sums[1], at + Wide::kLanes, Wide::kLanes);
    }
    for (; at < rows.length; at += Wide::kLanes) add(sums[0], at, rows.length - at);
    HWY_UNROLL(4) for (int i = 0; i < 4; ++i) {
      if (first + i < rows.count) products[first + i] = SumOfLanes(sums[0][i] + sums[1][i]);
    }
  }
}

template <int kRows>
HWY_INLINE void UpdateAndDotRows(double* first, int64_t stride, int64_t length, const RankTwoUpdate update,
                                 const double* x, double* products) {
  Wide factors[2][kRows];
  Wide sums[kRows];
  HWY_UNROLL(4) for (int i = 0; i < kRows; ++i) {
    factors[0][i] = -update.factors[0][i];
    factors[1][i] = -update.factors[1][i];
    sums[i] = 0;
  }
  ForEachPack<double>(length, [&](int64_t at, int64_t lanes) HWY_ATTR {
    const Wide p = LoadWide(update.vectors[0] + at, lanes);
    const Wide q = LoadWide(update.vectors[1] + at, lanes);
    const Wide along = LoadWide(x + at, lanes);
    HWY_UNROLL(4) for (int i = 0; i < kRows; ++i) {
      const Wide row = MulAdd(factors[1][i], q, MulAdd(factors[0][i], p, LoadWide(first + i * stride + at, lanes)));
      row.Store(first + i * stride + at, lanes);
      sums[i] = MulAdd(row, along, sums[i]);
    }
  });
  HWY_UNROLL(4) for (int i = 0; i < kRows; ++i) products[i] = SumOfLanes(sums[i]);
}

HWY_FLATTEN void UpdateAndDot(const RowSet<double>& rows, const RankTwoUpdate& update, const double* x,
                              double* products) {
  for (int64_t row = 0; row < rows.count;) {
    const int64_t count = rows.count - row >= 4 ? 4 : 1;
    double* const first = const_cast<double*>(rows.first) + row * rows.stride;
    count == 4 ? UpdateAndDotRows<4>(first, rows.stride, rows.length, update.From(row, 0), x, products + row)
               : UpdateAndDotRows<1>(first, rows.stride, rows.length, update.From(row, 0), x, products + row);
    row += count;
  }
}

HWY_FLATTEN PoleSum SumPoles(const double* poles, const double* weights, int64_t count, double x) {
  Wide value = 0;
  Wide slope = 0;
  ForEachPack<double>(count, [&](int64_t at, int64_t lanes) HWY_ATTR {
    const Wide inverse = Wide(1) / (Wide::Load(poles + at, lanes, 0) - x);
    const Wide term = LoadWide(weights + at, lanes) * inverse;
    value = value + term;
    slope = MulAdd(term, inverse, slope);
  });
  return {SumOfLanes(value), SumOfLanes(slope)};
}

HWY_FLATTEN double GreatestMagnitude(const double* x, int64_t count) {
  // Magnitudes are in the order of their bits, and NaN is above them all.
  const hn::RebindToSigned<Wide::Tag> bits;
  auto greatest = hn::Zero(bits);
  ForEachPack<double>(count, [&](int64_t at, int64_t lanes) HWY_ATTR {
    greatest = hn::Max(greatest, hn::BitCast(bits, hn::Abs(LoadWide(x + at, lanes).raw)));
  });
  return std::bit_cast<double>(hn::GetLane(hn::MaxOfLanes(bits, greatest)));
}

void InstallRowOperations(SimdKernels& kernels) {
  kernels.f32.rows = {Eliminate<float>, RowDots<float>};
  kernels.f64.rows = {Eliminate<double>, RowDots<double>};
  kernels.linalg.update_and_dot = UpdateAndDot;
  kernels.linalg.sum_poles = SumPoles;
  kernels.linalg.greatest_magnitude = GreatestMagnitude;
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
