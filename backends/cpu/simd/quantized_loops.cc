// Compiles the inner loops of products with 8-bit weights, once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spool/backends/cpu/simd/quantized_loops.cc"
#include <hwy/foreach_target.h>
// Everything below is compiled once for each instruction set.
#include <spool/backends/cpu/simd/dispatch.h>
#include <spool/backends/cpu/simd/pack-inl.h>
#include <spool/backends/cpu/simd/quantized_kernels.h>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

using Floats = Pack<float>;

// The first `count`, and zeros.
HWY_INLINE Floats LoadCodes(const int8_t* from, int64_t count) {
  int8_t padded[Floats::kLanes] = {};
  if (count < Floats::kLanes) from = std::copy_n(from, count, padded) - count;
  const hn::Rebind<int8_t, Floats::Tag> narrow;
  return hn::ConvertTo(Floats::Tag(), hn::PromoteTo(hn::RebindToSigned<Floats::Tag>(), hn::LoadU(narrow, from)));
}

// The rows that go together lie far apart, since a few long streams come from memory faster than one does.
HWY_FLATTEN void DotQuantized(const QuantizedRows& HWY_RESTRICT w, const float* x, float* y) {
  constexpr int kStreams = 4;
  const int64_t apart = (w.rows + kStreams - 1) / kStreams;
  for (int64_t first = 0; first < apart; ++first) {
    int64_t rows[kStreams];
    const int8_t* codes[kStreams];
    Floats totals[kStreams];
    HWY_UNROLL(4) for (int i = 0; i < kStreams; ++i) {
      rows[i] = std::min(first + i * apart, w.rows - 1);
      codes[i] = w.codes + rows[i] * w.columns;
      totals[i] = 0;
    }
    for (int64_t group = 0, start = 0; group < w.groups; ++group, start += w.group_size) {
      Floats sums[kStreams] = {0, 0, 0, 0};
      ForEachPack<float>(std::min(w.group_size, w.columns - start), [&](int64_t at, int64_t lanes) HWY_ATTR {
        const Floats values = Floats::Load(x + start + at, lanes, 0);
        HWY_UNROLL(4)
        for (int i = 0; i < kStreams; ++i) sums[i] = MulAdd(LoadCodes(codes[i] + start + at, lanes), values, sums[i]);
      });
      HWY_UNROLL(4)
      for (int i = 0; i < kStreams; ++i)
        totals[i] = MulAdd(sums[i], Floats::Splat(w.scales[rows[i] * w.groups + group]), totals[i]);
    }
    HWY_UNROLL(4) for (int i = 0; i < kStreams; ++i) y[rows[i]] = SumOfLanes(totals[i]);
  }
}

HWY_FLATTEN void WidenQuantized(const QuantizedRows& HWY_RESTRICT w, float* wide) {
  for (int64_t row = 0; row < w.rows; ++row) {
    for (int64_t group = 0; group < w.groups; ++group) {
      const int64_t first = row * w.columns + group * w.group_size;
      const Floats scale = Floats::Splat(w.scales[row * w.groups + group]);
      ForEachPack<float>(std::min(w.group_size, w.columns - group * w.group_size),
                         [&](int64_t at, int64_t lanes) HWY_ATTR {
                           (LoadCodes(w.codes + first + at, lanes) * scale).Store(wide + first + at, lanes);
                         });
    }
  }
}

void Install(QuantizedKernels& kernels) { kernels = {DotQuantized, WidenQuantized}; }

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::internal {

SPOOL_DISPATCH(AddQuantizedLoops, QuantizedKernels)

}  // namespace spool::internal
#endif
