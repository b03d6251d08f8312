// Normalises one group of elements, and takes its gradient. The statistics are in f64.
// It has no guard: it is included once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/pack-inl.h>

#include <cmath>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

using Wide = Pack<double>;

template <class T>
class Normalizer {
 public:
  explicit HWY_INLINE Normalizer(const NormGroup<T>& group) : group_(group) {
    Standardiser s;
    if constexpr (sizeof(T) == 4) {
      // With the digits that f64 has to spare, the first element is near enough to the mean.
      const double first = group.centre && group.runs * group.length > 0 ? group.x[0] : 0;
      const auto [drift, variance] = Measure(group, 1, first);
      s = Standardiser::ForF32(first + drift, variance);
    } else {
      s = StandardiserOfF64(group);
    }
    scale_ = s.scale;
    shift_ = s.shift;
    factor_ = s.factor;
    offset_ = s.offset;
  }

  template <bool kPerElement>
  HWY_INLINE void Apply(const T* bias, T* y) const {
    for (int64_t run = 0; run < group_.runs; ++run) {
      const Channels<kPerElement> weights(group_, group_.weight, run);
      const Channels<kPerElement> biases(group_, bias, run);
      const int64_t start = run * group_.stride;
      ForEachPack<T>(group_.length, [&](int64_t i, int64_t lanes) HWY_ATTR {
        MulAdd(Normal(start + i, lanes), weights.At(i, lanes), biases.At(i, lanes)).Store(y + start + i, lanes);
      });
    }
  }

  template <bool kPerElement>
  HWY_INLINE void Differentiate(const T* g, T* of_x, T* of_weight, T* of_bias) const {
    // Only a few terms are added at the precision of T.
    constexpr int64_t kBlock = 32 * V::kLanes;
    double total = 0;
    double along = 0;
    for (int64_t run = 0; run < group_.runs; ++run) {
      double of_run[2] = {};
      for (int64_t first = 0; first < group_.length; first += kBlock) {
        V sum = 0;
        V products = 0;
        const int64_t start = run * group_.stride + first;
        ForEachPack<T>(std::min(kBlock, group_.length - first), [&](int64_t i, int64_t lanes) HWY_ATTR {
          const V cotangent = V::Load(g + start + i, lanes, 0);
          const V product = FirstLanes(lanes, cotangent * Normal(start + i, lanes));
          const V weight = kPerElement ? V::Load(group_.weight + first + i, lanes, 0) : V(1);
          sum = MulAdd(cotangent, weight, sum);
          products = MulAdd(product, weight, products);
          if constexpr (kPerElement) {
            (V::Load(of_weight + first + i, lanes) + product).Store(of_weight + first + i, lanes);
            (V::Load(of_bias + first + i, lanes) + cotangent).Store(of_bias + first + i, lanes);
          }
        });
        of_run[0] += SumOfLanes(sum);
        of_run[1] += SumOfLanes(products);
      }
      const int64_t channel = run * group_.channel_step;
      total += of_run[0] * (kPerElement ? 1 : group_.weight[channel]);
      along += of_run[1] * (kPerElement ? 1 : group_.weight[channel]);
      if constexpr (!kPerElement) {
        of_bias[channel] += static_cast<T>(of_run[0]);
        of_weight[channel] += static_cast<T>(of_run[1]);
      }
    }

    const auto count = static_cast<double>(group_.runs * group_.length);
    const V mean = group_.centre ? total / count : 0;
    const V mean_along = along / count;
    for (int64_t run = 0; run < group_.runs; ++run) {
      const Channels<kPerElement> weights(group_, group_.weight, run);
      const int64_t start = run * group_.stride;
      ForEachPack<T>(group_.length, [&](int64_t i, int64_t lanes) HWY_ATTR {
        const V centred = MulAdd(V::Load(g + start + i, lanes), weights.At(i, lanes), -mean);
        (MulAdd(-mean_along, Normal(start + i, lanes), centred) * factor_ * scale_).Store(of_x + start + i, lanes);
      });
    }
  }

 private:
  using V = Pack<T>;

  // The weights or the biases along one run.
  template <bool kPerElement>
  struct Channels {
    HWY_INLINE Channels(const NormGroup<T>& group, const T* all, int64_t run)
        : values(all), only(V::Splat(kPerElement ? 0 : all[run * group.channel_step])) {}
    HWY_INLINE V At(int64_t i, int64_t lanes) const { return kPerElement ? V::Load(values + i, lanes) : only; }

    const T* values;
    V only;
  };

  HWY_INLINE V Normal(int64_t i, int64_t lanes) const {
    return MulAdd(MulAdd(V::Load(group_.x + i, lanes), scale_, shift_), factor_, offset_);
  }

  // For the scaled elements: how far their mean is from `origin`, and their variance plus eps.
  static HWY_NOINLINE std::pair<double, double> Measure(const NormGroup<T>& group, double scale, double origin) {
    constexpr int kChains = 4;
    Wide sums[kChains];
    Wide squares[kChains];
    for (int chain = 0; chain < kChains; ++chain) sums[chain] = squares[chain] = 0;
    const auto add = [&](const T* x, int64_t lanes, int chain) HWY_ATTR {
      const Wide deviation = FirstLanes(lanes, MulAdd(LoadWide(x, lanes), Wide(scale), Wide(-origin)));
      sums[chain] = sums[chain] + deviation;
      squares[chain] = MulAdd(deviation, deviation, squares[chain]);
    };
    for (int64_t run = 0; run < group.runs; ++run) {
      const T* const x = group.x + run * group.stride;
      int64_t i = 0;
      for (; i + kChains * Wide::kLanes <= group.length; i += kChains * Wide::kLanes) {
        HWY_UNROLL(4)
        for (int chain = 0; chain < kChains; ++chain) add(x + i + chain * Wide::kLanes, Wide::kLanes, chain);
      }
      for (; i < group.length; i += Wide::kLanes) add(x + i, group.length - i, 0);
    }
    const auto mean = [&](const Wide* of) HWY_ATTR {
      return SumOfLanes((of[0] + of[1]) + (of[2] + of[3])) / static_cast<double>(group.runs * group.length);
    };
    const double drift = group.centre ? mean(sums) : 0;
    return {drift, std::max(mean(squares) - drift * drift, 0.0) + group.eps * scale * scale};
  }

  static HWY_NOINLINE Standardiser StandardiserOfF64(const NormGroup<T>& group) {
    double scale = 1;
    const auto measure = [&] {
      const double mean = group.centre ? Measure(group, scale, 0).first : 0;
      const auto [drift, variance] = Measure(group, scale, mean);
      return std::array{mean, drift, variance};
    };
    std::array<double, 3> moments = measure();
    auto& [mean, drift, variance] = moments;
    // The squares can leave the range. A power of two brings them back, and rounds nothing.
    if (!(variance > 0x1p-900 && variance < 0x1p900)) [[unlikely]] {
      double greatest = std::sqrt(group.eps);
      for (int64_t i = 0; i < group.runs * group.length; ++i) {
        greatest = std::max<double>(greatest, std::abs(group.x[i / group.length * group.stride + i % group.length]));
      }
      scale = std::ldexp(1.0, -std::clamp(std::ilogb(greatest), -1000, 1000));
      moments = measure();
      // Equal elements have no variance, beside which eps could have underflowed.
      if (variance == 0) variance = std::min(group.eps, std::numeric_limits<double>::min());
    }
    const double factor = 1 / std::sqrt(variance);
    // A mean that rounding has moved from equal elements must come off before their factor, which is huge.
    return {scale, -(mean + drift), factor, -(drift - ((mean + drift) - mean)) * factor};
  }

  const NormGroup<T> group_;
  V scale_;
  V shift_;
  V factor_;
  V offset_;
};

template <class T>
void Normalize(const NormGroup<T>& group, const T* bias, T* y) {
  const Normalizer<T> normalizer(group);
  group.channel_per_element ? normalizer.template Apply<true>(bias, y) : normalizer.template Apply<false>(bias, y);
}

template <class T>
void NormalizeGrad(const NormGroup<T>& group, const T* g, T* of_x, T* of_weight, T* of_bias) {
  const Normalizer<T> normalizer(group);
  if (group.channel_per_element) return normalizer.template Differentiate<true>(g, of_x, of_weight, of_bias);
  normalizer.template Differentiate<false>(g, of_x, of_weight, of_bias);
}

void InstallNormalize(SimdKernels& kernels) {
  kernels.f32.normalize = Normalize<float>;
  kernels.f64.normalize = Normalize<double>;
  kernels.f32.normalize_grad = NormalizeGrad<float>;
  kernels.f64.normalize_grad = NormalizeGrad<double>;
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
