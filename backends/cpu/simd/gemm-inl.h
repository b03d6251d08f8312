// The inner loops of matrix products in panels. kernels/gemm.cc decides on the blocks.
// It has no guard: it is included once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/pack-inl.h>
#include <spool/base/platform/intrinsics.h>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

// Adds the products of the two bf16 in each lane. Only AVX512-BF16 has this, which Highway does not know of.
#if HWY_TARGET <= HWY_AVX3
HWY_INLINE Pack<float> AddPairs(Pack<float> a, Pack<float> b, Pack<float> sum) {
#if HWY_COMPILER_MSVC
  sum.raw.raw = _mm512_dpbf16_ps(sum.raw.raw, _mm512_castps_si512(a.raw.raw), _mm512_castps_si512(b.raw.raw));
#else
  asm("vdpbf16ps {%2, %1, %0|%0, %1, %2}" : "+v"(sum.raw.raw) : "v"(a.raw.raw), "v"(b.raw.raw));
#endif
  return sum;
}
#endif

// A few rows of a sweep across the panels of b, and each tile of c is summed in registers.
template <class T, int kRows, auto kAddProduct>
class Strip {
 public:
  HWY_INLINE Strip(const PanelProduct<T>& product, int64_t first_row) : p_(product), b_(product.b) {
    HWY_UNROLL(8) for (int i = 0; i < kRows; ++i) {
      const int64_t row = first_row + i;
      a_[i] = p_.a + (p_.a_rows != nullptr ? p_.a_rows[row] : row * p_.a_stride);
      c_[i] = p_.c + (p_.c_rows != nullptr ? p_.c_rows[row] : row) * p_.c_stride;
    }
  }

  HWY_INLINE void Sweep() {
    // Fewer rows need wider tiles, or each sum would wait for its last term.
    constexpr int kWide = kRows == 1 ? 8 : kRows <= 3 ? 4 : kPanelVectors;
    if constexpr (kWide > kPanelVectors) {
      while (p_.n - column_ >= kWide * V::kLanes) Tile<kWide>(V::kLanes);
    }
    while (p_.n - column_ >= kPanel<T>) Tile<kPanelVectors>(V::kLanes);
    Rest<kPanelVectors>();
  }

 private:
  using V = Pack<T>;

  template <int kVectors>
  HWY_INLINE void Rest() {
    const int64_t last_lanes = p_.n - column_ - (kVectors - 1) * V::kLanes;
    if (last_lanes > 0) return Tile<kVectors, false>(last_lanes);
    if constexpr (kVectors > 1) Rest<kVectors - 1>();
  }

  // Fetches the end of each row of the tile. From memory, it fetches all of it, and as much of the next strip's a.
  // Past the end of a, the pages may not be mapped, and each fetch would walk the page table.
  HWY_INLINE void Prefetch(int64_t width) const {
    HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) PrefetchLine(c_[row] + column_ + width - 1);
    for (int64_t at = column_; p_.uncached && at < column_ + width; at += 64 / sizeof(T)) {
      HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) PrefetchLine(c_[row] + at);
      if (at >= p_.k) continue;
      HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) PrefetchLine<false, 2>(a_[row] + kRows * p_.a_stride + at);
    }
  }

  // Only `last_lanes` of its last vector are there.
  template <int kVectors, bool kWhole = true>
  HWY_INLINE void Tile(int64_t last_lanes) {
    V sums[kRows][kVectors];
    HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
      HWY_UNROLL(8) for (int v = 0; v < kVectors; ++v) sums[row][v] = 0;
    }
    if (p_.k >= 16) Prefetch(kVectors * V::kLanes);
    const T* b = b_;
    const int64_t b_stride = p_.b_stride;
    const int64_t panel_stride = p_.panel_stride;
    const int64_t* const end = p_.a_steps + p_.k;
    HWY_UNROLL(2) for (const int64_t* step = p_.a_steps; step != end; ++step, b += b_stride) {
      V right[kVectors];
      HWY_UNROLL(8) for (int v = 0; v < kVectors; ++v) {
        const T* const from = b + v / kPanelVectors * panel_stride + v % kPanelVectors * V::kLanes;
        // A mask costs AVX-512 nothing, and a branch would double the code.
        right[v] = kWhole || v < kVectors - 1 ? V::Load(from)
                   : HWY_TARGET <= HWY_AVX3   ? V(LoadFirst(typename V::Tag(), from, last_lanes, T{0}))
                                              : V::Load(from, last_lanes, 0);
      }
      HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
        const V left = V::Splat(a_[row][*step]);
        HWY_UNROLL(8) for (int v = 0; v < kVectors; ++v) sums[row][v] = kAddProduct(left, right[v], sums[row][v]);
      }
    }
    Finish(sums, last_lanes);
    column_ += kVectors * V::kLanes;
    b_ += kVectors / kPanelVectors * panel_stride;
  }

  template <int kVectors>
  HWY_INLINE void Finish(V (&sums)[kRows][kVectors], int64_t last_lanes) const {
    const auto lanes = [=](int v) { return v == kVectors - 1 ? last_lanes : V::kLanes; };
    if (p_.accumulate) {
      HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
        HWY_UNROLL(8) for (int v = 0; v < kVectors; ++v) {
          sums[row][v] = sums[row][v] + V::Load(c_[row] + column_ + v * V::kLanes, lanes(v), 0);
        }
      }
    } else if (p_.bias != nullptr) {
      HWY_UNROLL(8) for (int v = 0; v < kVectors; ++v) {
        const V bias = V::Load(p_.bias + column_ + v * V::kLanes, lanes(v), 0);
        HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) sums[row][v] = sums[row][v] + bias;
      }
    }
    HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
      HWY_UNROLL(8) for (int v = 0; v < kVectors; ++v) sums[row][v].Store(c_[row] + column_ + v * V::kLanes, lanes(v));
    }
  }

  const PanelProduct<T>& p_;
  const T* a_[kRows];
  T* c_[kRows];
  const T* b_;
  int64_t column_ = 0;
};

template <class T, int kRows, auto kAddProduct>
HWY_NOINLINE void SweepStrip(const PanelProduct<T>& HWY_RESTRICT product, int64_t first_row) {
  Strip<T, kRows, kAddProduct>(product, first_row).Sweep();
}

template <class T, auto kAdd = MulAdd<T, typename Pack<T>::Tag>>
void MultiplyPanels(const PanelProduct<T>& product) {
  static_assert(kGemmTileRows == 6);
  static constexpr void (*kSweeps[])(const PanelProduct<T>&, int64_t) = {
      SweepStrip<T, 1, kAdd>, SweepStrip<T, 2, kAdd>, SweepStrip<T, 3, kAdd>,
      SweepStrip<T, 4, kAdd>, SweepStrip<T, 5, kAdd>, SweepStrip<T, 6, kAdd>};
  for (int64_t row = 0; row < product.m;) {
    // Two middling strips beat a full one and a thin one.
    const int64_t left = product.m - row;
    const int64_t rows = left <= kGemmTileRows ? left : left <= kGemmTileRows + 3 ? 4 : kGemmTileRows;
    kSweeps[rows - 1](product, row);
    row += rows;
  }
}

// Alternate terms go to sums of their own, so that none waits for the one before.
template <class T>
void MultiplyRow(int64_t n, int64_t k, const T* x, const T* panels, const T* bias, T* y) {
  using V = Pack<T>;
  constexpr int kChains = 8 / kPanelVectors;
  for (int64_t column = 0; column < n; column += kPanel<T>) {
    V sums[kChains * kPanelVectors];
    HWY_UNROLL(8)
    for (int i = 0; i < 8; ++i) sums[i] = i < kPanelVectors ? V::Load(bias + column + i * V::kLanes) : V(0);
    const auto add = [&](int chain, T factor) HWY_ATTR {
      HWY_UNROLL(4)
      for (int v = 0; v < kPanelVectors; ++v, panels += V::kLanes)
        sums[chain * kPanelVectors + v] = MulAdd(V::Splat(factor), V::Load(panels), sums[chain * kPanelVectors + v]);
    };
    int64_t step = 0;
    for (; step + kChains <= k; step += kChains) {
      HWY_UNROLL(4) for (int chain = 0; chain < kChains; ++chain) add(chain, x[step + chain]);
    }
    for (; step < k; ++step) add(0, x[step]);
    HWY_UNROLL(8) for (int i = kPanelVectors; i < 8; ++i) sums[i % kPanelVectors] = sums[i % kPanelVectors] + sums[i];
    HWY_UNROLL(4) for (int v = 0; v < kPanelVectors; ++v) {
      const int64_t at = column + v * V::kLanes;
      if (at < n) sums[v].Store(y + at, n - at);
    }
  }
}

template <class T>
void PackRows(const T* b, int64_t stride, int64_t depth, int64_t columns, T* panels, int64_t panel_stride) {
  using V = Pack<T>;
  // A few rows at a time: each is read along its length, and each panel gets whole lines of the cache in turn.
  constexpr int64_t kRowsAtOnce = 8;
  for (int64_t first = 0; first < depth; first += kRowsAtOnce) {
    const int64_t end = std::min(first + kRowsAtOnce, depth);
    T* panel = panels;
    int64_t j = 0;
    for (; j + kPanel<T> <= columns; j += kPanel<T>, panel += panel_stride) {
      for (int64_t row = first; row < end; ++row) {
        HWY_UNROLL(4)
        for (int64_t at = 0; at < kPanel<T>; at += V::kLanes)
          V::Load(b + row * stride + j + at).Store(panel + row * kPanel<T> + at);
      }
    }
    for (; j < columns; j += V::kLanes, panel += V::kLanes) {
      for (int64_t row = first; row < end; ++row)
        V::Load(b + row * stride + j, columns - j, 0).Store(panel + row * kPanel<T>);
    }
  }
}

template <class T>
void InstallGemmFor(FloatKernels<T>& kernels) {
  kernels.lanes = Pack<T>::kLanes;
  kernels.panel_columns = kPanel<T>;
  kernels.multiply_panels = MultiplyPanels<T>;
  kernels.multiply_row = MultiplyRow<T>;
  kernels.pack_rows = PackRows<T>;
}

void InstallGemm(SimdKernels& kernels) {
  InstallGemmFor(kernels.f32);
  InstallGemmFor(kernels.f64);
#if HWY_TARGET <= HWY_AVX3
  kernels.halves.multiply_pairs = MultiplyPanels<float, AddPairs>;
#endif
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
