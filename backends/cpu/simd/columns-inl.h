// The passes of a normalisation whose channels come last.
// It has no guard: it is included once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/pack-inl.h>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

void MeasureColumns(const ChannelColumns& columns, const float* origins, double* sums) {
  using V = Pack<double>;
  constexpr int64_t kBand = 4;
  const int64_t channels = columns.channels;
  for (int64_t first = 0; first < columns.rows; first += kBand) {
    const int64_t rows = std::min(kBand, columns.rows - first);
    const float* const x = columns.x + first * channels;
    ForEachPack<double>(channels, [&](int64_t i, int64_t lanes) HWY_ATTR {
      const V origin = LoadWide(origins + i, lanes);
      V sum = LoadWide(sums + i, lanes);
      V squares = LoadWide(sums + channels + i, lanes);
      HWY_UNROLL(4) for (int64_t row = 0; row < kBand; ++row) {
        if (row == rows) break;
        const V deviation = LoadWide(x + row * channels + i, lanes) - origin;
        sum = sum + deviation;
        squares = MulAdd(deviation, deviation, squares);
      }
      sum.Store(sums + i, lanes);
      squares.Store(sums + channels + i, lanes);
    });
  }
}

HWY_INLINE Pack<float> Mapped(const ChannelColumns& columns, int64_t start, int64_t i, int64_t lanes) {
  using V = Pack<float>;
  const auto of = [&](ChannelColumns::Part part) HWY_ATTR { return V::Load(columns.part(part) + i, lanes); };
  const V shifted =
      MulAdd(V::Load(columns.x + start + i, lanes), of(ChannelColumns::kScale), of(ChannelColumns::kShift));
  return MulAdd(shifted, of(ChannelColumns::kFactor), of(ChannelColumns::kOffset));
}

void CorrelateColumns(const ChannelColumns& given, const MaskedCotangent& cotangent, float* sums) {
  using V = Pack<float>;
  const ChannelColumns columns = given;
  const MaskedCotangent c = cotangent;
  float* const products = sums + columns.channels;
  for (int64_t start = 0; start < columns.rows * columns.channels; start += columns.channels) {
    ForEachPack<float>(columns.channels, [&](int64_t i, int64_t lanes) HWY_ATTR {
      V g = V::Load(c.g + start + i, lanes);
      if (c.second != nullptr) g = g + V::Load(c.second + start + i, lanes);
      if (c.mask != nullptr) g = Select(V::Load(c.mask + start + i, lanes) == 0, V(0), g);
      if (c.stored != nullptr) g.Store(c.stored + start + i, lanes);
      (V::Load(sums + i, lanes) + g).Store(sums + i, lanes);
      MulAdd(g, Mapped(columns, start, i, lanes), V::Load(products + i, lanes)).Store(products + i, lanes);
    });
  }
}

void ApplyToColumns(const ChannelColumns& given, const float* addend, bool relu, float* result) {
  using V = Pack<float>;
  const ChannelColumns columns = given;
  const float* const factors = columns.part(ChannelColumns::kAddendFactor);
  for (int64_t start = 0; start < columns.rows * columns.channels; start += columns.channels) {
    ForEachPack<float>(columns.channels, [&](int64_t i, int64_t lanes) HWY_ATTR {
      V y = Mapped(columns, start, i, lanes);
      if (addend != nullptr) y = MulAdd(V::Load(addend + start + i, lanes), V::Load(factors + i, lanes), y);
      if (relu) y = Select(y < 0, V(0), y);
      y.Store(result + start + i, lanes);
    });
  }
}

void InstallColumns(SimdKernels& kernels) { kernels.columns = {MeasureColumns, CorrelateColumns, ApplyToColumns}; }

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
