// Products of a few rows of f32 with a matrix of f16 or bf16, which is converted in registers as it streams past.
// It has no guard: it is included once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/pack-inl.h>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

#if SPOOL_NATIVE_F16

using Floats = Pack<float>;

// The columns are `apart`. Past the last row or column, it does that one again.
template <class Half, int kFew, int kColumns>
HWY_INLINE void DotHalfColumns(const FewRowProduct& p, int64_t first_row, int64_t first_column, int64_t apart) {
  const Half* b[kColumns];
  const float* a[kFew];
  Floats sums[kFew * kColumns];
  HWY_UNROLL(8)
  for (int j = 0; j < kColumns; ++j)
    b[j] = static_cast<const Half*>(p.b) + std::min(first_column + j * apart, p.many - 1) * p.b_stride;
  HWY_UNROLL(4) for (int i = 0; i < kFew; ++i) a[i] = p.a + std::min(first_row + i, p.few - 1) * p.k;
  HWY_UNROLL(12) for (Floats& sum : sums) sum = 0;
  ForEachPack<float>(p.k, [&](int64_t at, int64_t lanes) HWY_ATTR {
    Floats left[kFew];
    HWY_UNROLL(4) for (int i = 0; i < kFew; ++i) left[i] = Floats::Load(a[i] + at, lanes, 0);
    HWY_UNROLL(8) for (int j = 0; j < kColumns; ++j) {
      const Floats right = LoadHalves(b[j] + at, lanes);
      HWY_UNROLL(4)
      for (int i = 0; i < kFew; ++i) sums[i * kColumns + j] = MulAdd(left[i], right, sums[i * kColumns + j]);
    }
  });
  Floats stored[kFew * kColumns];
  HWY_UNROLL(12) for (int i = 0; i < kFew * kColumns; ++i) stored[i] = sums[i];
  for (int64_t i = 0; i < std::min<int64_t>(kFew, p.few - first_row); ++i) {
    for (int64_t j = 0; j < kColumns && first_column + j * apart < p.many; ++j)
      p.c[(first_row + i) * p.many + first_column + j * apart] = SumOfLanes(stored[i * kColumns + j]);
  }
}

template <class Half>
HWY_FLATTEN void MultiplyHalfColumns(const FewRowProduct& HWY_RESTRICT p) {
  // A few long streams come from memory far faster than as many neighbouring columns do.
  const int64_t apart = p.few == 1 ? (p.many + 5) / 6 : (p.many + 3) / 4;
  for (int64_t column = 0; column < apart; ++column) {
    if (p.few == 1) DotHalfColumns<Half, 1, 6>(p, 0, column, apart);
    for (int64_t row = 0; row < p.few && p.few > 1; row += 3) DotHalfColumns<Half, 3, 4>(p, row, column, apart);
  }
}

template <class Half>
HWY_FLATTEN void MultiplyHalfRows(const FewRowProduct& HWY_RESTRICT p) {
  constexpr int kDepth = 8;
  std::fill_n(p.c, p.few * p.many, 0.0F);
  for (int64_t first = 0; first < p.k; first += kDepth) {
    const Half* const b = static_cast<const Half*>(p.b) + first * p.b_stride;
    const int64_t depth = std::min<int64_t>(kDepth, p.k - first);
    for (int64_t row = 0; row < p.few; ++row) {
      const float* const a = p.a + row * p.k + first;
      float* const c = p.c + row * p.many;
      int64_t at = 0;
      if (depth == kDepth) {
        Floats left[kDepth];
        HWY_UNROLL(8) for (int i = 0; i < kDepth; ++i) left[i] = Floats::Splat(a[i]);
        for (; at + Floats::kLanes <= p.many; at += Floats::kLanes) {
          Floats sum = Floats::Load(c + at);
          HWY_UNROLL(8)
          for (int i = 0; i < kDepth; ++i)
            sum = MulAdd(left[i], LoadHalves(b + i * p.b_stride + at, Floats::kLanes), sum);
          sum.Store(c + at);
        }
      }
      for (; at < p.many; at += Floats::kLanes) {
        Floats sum = Floats::Load(c + at, p.many - at, 0);
        for (int64_t i = 0; i < depth; ++i)
          sum = MulAdd(Floats::Splat(a[i]), LoadHalves(b + i * p.b_stride + at, p.many - at), sum);
        sum.Store(c + at, p.many - at);
      }
    }
  }
}

#endif

void InstallHalfGemm([[maybe_unused]] SimdKernels& kernels) {
#if SPOOL_NATIVE_F16
  kernels.halves.multiply_few_rows[0][0] = MultiplyHalfRows<Float16>;
  kernels.halves.multiply_few_rows[0][1] = MultiplyHalfColumns<Float16>;
  kernels.halves.multiply_few_rows[1][0] = MultiplyHalfRows<BFloat16>;
  kernels.halves.multiply_few_rows[1][1] = MultiplyHalfColumns<BFloat16>;
#endif
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
