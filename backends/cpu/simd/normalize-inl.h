// Normalises one group of elements, and takes its gradient. All the arithmetic is in f64.
// It has no guard: it is included once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/pack-inl.h>

#include <cmath>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

using V = Pack<double>;

// These touch the first `count` elements in memory, of at most a vector's worth.
HWY_INLINE void Store(V x, double* to, int64_t count) { x.Store(to, count); }
HWY_INLINE void Store(V x, float* to, int64_t count) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  // Highway's portable DemoteTo turns an infinity into the greatest float.
  double lanes[V::kLanes];
  x.Store(lanes);
  for (int64_t i = 0; i < count; ++i) to[i] = static_cast<float>(lanes[i]);
#else
  using NarrowTag = hn::Rebind<float, V::Tag>;
  const auto narrowed = hn::DemoteTo(NarrowTag(), x.raw);
  count < V::kLanes ? StoreFirst(narrowed, NarrowTag(), to, count) : hn::StoreU(narrowed, NarrowTag(), to);
#endif
}

HWY_INLINE V First(int64_t count, V x) {
  return count < V::kLanes ? V(hn::IfThenElseZero(hn::FirstN(V::Tag(), count), x.raw)) : x;
}

HWY_INLINE double Total(V x) { return hn::GetLane(hn::SumOfLanes(V::Tag(), x.raw)); }

// Where one vector of a group lies.
struct Place {
  int64_t element;
  int64_t channel;
  int64_t count;
};

template <class T>
class Normalizer {
 public:
  explicit HWY_INLINE Normalizer(const NormGroup<T>& group) : group_(group) {
    Measure();
    // The squares of f64 can leave its range. A power of two brings them back, and rounds nothing.
    if (sizeof(T) == 8 && !(variance_ > 0x1p-900 && variance_ < 0x1p900)) [[unlikely]] {
      double greatest = std::sqrt(group.eps);
      for (int64_t i = 0; i < group.runs * group.length; ++i) {
        greatest = std::max<double>(greatest, std::abs(group.x[i / group.length * group.stride + i % group.length]));
      }
      scale_ = std::ldexp(1.0, -std::clamp(std::ilogb(greatest), -1000, 1000));
      Measure();
      // Equal elements have no variance, beside which eps could have underflowed.
      if (variance_ == 0) variance_ = std::min(group.eps, std::numeric_limits<double>::min());
    }
    factor_ = 1 / std::sqrt(variance_);
  }

  HWY_INLINE void Apply(const T* bias, T* y) const {
    ForEachVector([&](Place at) HWY_ATTR {
      Store(MulAdd(Normal(at), OfChannel(group_.weight, at), OfChannel(bias, at)), y + at.element, at.count);
    });
  }

  HWY_INLINE void Differentiate(const T* g, T* of_x, double* of_weight, double* of_bias) const {
    V sum = 0;
    V along = 0;
    for (int64_t run = 0; run < group_.runs; ++run) {
      V weight_sum = 0;
      V bias_sum = 0;
      ForEachVectorOf(run, [&](Place at) HWY_ATTR {
        const V cotangent = LoadWide(g + at.element, at.count);
        const V product = First(at.count, cotangent * Normal(at));
        sum = MulAdd(cotangent, OfChannel(group_.weight, at), sum);
        along = MulAdd(product, OfChannel(group_.weight, at), along);
        if (group_.channel_per_element) {
          Store(LoadWide(of_weight + at.channel, at.count) + product, of_weight + at.channel, at.count);
          Store(LoadWide(of_bias + at.channel, at.count) + cotangent, of_bias + at.channel, at.count);
        } else {
          weight_sum = weight_sum + product;
          bias_sum = bias_sum + cotangent;
        }
      });
      if (group_.channel_per_element) continue;
      of_weight[run * group_.channel_step] += Total(weight_sum);
      of_bias[run * group_.channel_step] += Total(bias_sum);
    }
    const V mean = group_.centre ? Mean(sum) : 0;
    const V mean_along = Mean(along);
    ForEachVector([&](Place at) HWY_ATTR {
      const V centred = MulAdd(LoadWide(g + at.element, at.count), OfChannel(group_.weight, at), -mean);
      Store(Scaled(MulAdd(-mean_along, Normal(at), centred) * factor_), of_x + at.element, at.count);
    });
  }

 private:
  template <class Visit>
  HWY_INLINE void ForEachVectorOf(int64_t run, const Visit& visit) const {
    const int64_t start = run * group_.stride;
    const int64_t channel = run * group_.channel_step;
    const int64_t step = group_.channel_per_element ? 1 : 0;
    int64_t i = 0;
    for (; i + V::kLanes <= group_.length; i += V::kLanes) visit({start + i, channel + i * step, V::kLanes});
    if (i < group_.length) visit({start + i, channel + i * step, group_.length - i});
  }
  template <class Visit>
  HWY_INLINE void ForEachVector(const Visit& visit) const {
    for (int64_t run = 0; run < group_.runs; ++run) ForEachVectorOf(run, visit);
  }

  HWY_INLINE double Mean(V sums) const { return Total(sums) / static_cast<double>(group_.runs * group_.length); }
  HWY_INLINE V Scaled(V x) const { return sizeof(T) == 8 ? x * scale_ : x; }
  HWY_INLINE V Element(Place at) const { return Scaled(LoadWide(group_.x + at.element, at.count)); }
  HWY_INLINE V Normal(Place at) const { return (Element(at) - mean_ - drift_) * factor_; }
  HWY_INLINE V OfChannel(const T* values, Place at) const {
    return group_.channel_per_element ? LoadWide(values + at.channel, at.count) : V(values[at.channel]);
  }

  HWY_INLINE void Measure() {
    V sums = 0;
    if (group_.centre) ForEachVector([&](Place at) HWY_ATTR { sums = sums + Element(at); });
    mean_ = Mean(sums);
    V deviations = 0;
    V squares = 0;
    ForEachVector([&](Place at) HWY_ATTR {
      const V deviation = First(at.count, Element(at) - mean_);
      deviations = deviations + deviation;
      squares = MulAdd(deviation, deviation, squares);
    });
    drift_ = group_.centre ? Mean(deviations) : 0;
    variance_ = std::max(Mean(squares) - drift_ * drift_, 0.0) + group_.eps * scale_ * scale_;
  }

  const NormGroup<T> group_;
  double scale_ = 1;
  double mean_ = 0;
  // What rounding took from the mean.
  double drift_ = 0;
  double variance_ = 0;
  double factor_ = 0;
};

template <class T>
HWY_FLATTEN void Normalize(const NormGroup<T>& group, const T* bias, T* y) {
  Normalizer<T>(group).Apply(bias, y);
}

template <class T>
HWY_FLATTEN void NormalizeGrad(const NormGroup<T>& group, const T* g, T* of_x, double* of_weight, double* of_bias) {
  Normalizer<T>(group).Differentiate(g, of_x, of_weight, of_bias);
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
