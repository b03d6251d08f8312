// Softmax and its relatives, on one row. They treat a dominant entry as the decompositions in ops/network/softmax.cc
// do. It has no guard: it is included once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

template <class T>
constexpr T kMasked = -std::numeric_limits<T>::infinity();

template <class T>
HWY_INLINE T Total(Pack<T> x) {
  return hn::GetLane(hn::SumOfLanes(typename Pack<T>::Tag(), x.raw));
}

// The sum of term(position), which gives a vector. Only a few terms are added at the precision of T.
template <class T, class Term>
HWY_INLINE double RowSum(int64_t width, const Term& term) {
  constexpr int64_t kBlock = 32 * Pack<T>::kLanes;
  double total = 0;
  for (int64_t start = 0; start < width; start += kBlock) {
    Pack<T> sum = 0;
    for (int64_t i = start; i < std::min(start + kBlock, width); i += Pack<T>::kLanes) sum = sum + term(i);
    total += Total(sum);
  }
  return total;
}

template <class T>
HWY_INLINE Pack<T> Chain(Pack<T> a, Pack<T> b) {
  return Select((a == 0) | (b == 0), Pack<T>(0), a * b);
}

// May miss a NaN, which then reaches every result through the sum.
template <class T>
HWY_INLINE Pack<T> RowMaximum(const T* row, int64_t width) {
  using V = Pack<T>;
  V maximum = V::Splat(kMasked<T>);
  for (int64_t i = 0; i < width; i += V::kLanes) {
    maximum = hn::Max(maximum.raw, V::Load(row + i, width - i, kMasked<T>).raw);
  }
  return hn::MaxOfLanes(typename V::Tag(), maximum.raw);
}

template <class T>
HWY_INLINE void ScaleRow(T* row, int64_t width, Pack<T> scale) {
  using V = Pack<T>;
  for (int64_t i = 0; i < width; i += V::kLanes) (V::Load(row + i, width - i) * scale).Store(row + i, width - i);
}

template <class T>
HWY_INLINE void WriteExponentials(const T* row, int64_t width, T* terms) {
  using V = Pack<T>;
  const V maximum = RowMaximum(row, width);
  for (int64_t i = 0; i < width; i += V::kLanes) {
    MathDecay(V::Load(row + i, width - i, kMasked<T>) - maximum).Store(terms + i, width - i);
  }
}

template <class T>
HWY_INLINE double SumOfElements(const T* row, int64_t width) {
  return RowSum<T>(width, [&](int64_t i) HWY_ATTR { return Pack<T>::Load(row + i, width - i, 0); });
}

// Log(Sum(Exp(row - maximum))).
template <class T>
HWY_INLINE Pack<T> LogSum(const T* row, int64_t width, Pack<T> maximum) {
  using V = Pack<T>;
  int64_t peaks = 0;
  const double rest = RowSum<T>(width, [&](int64_t i) HWY_ATTR {
    const V shifted = V::Load(row + i, width - i, kMasked<T>) - maximum;
    peaks += static_cast<int64_t>(hn::CountTrue(typename V::Tag(), (shifted == 0).bits));
    return Select(shifted == 0, V(0), MathDecay(shifted));
  });
  return MathLog1p(V(rest + static_cast<double>(peaks - 1)));
}

template <class T>
void Softmax(const T* row, int64_t width, T* result) {
  using V = Pack<T>;
  const V maximum = RowMaximum(row, width);
  const double total = RowSum<T>(width, [&](int64_t i) HWY_ATTR {
    const V term = MathDecay(V::Load(row + i, width - i, kMasked<T>) - maximum);
    term.Store(result + i, width - i);
    return term;
  });
  ScaleRow(result, width, V(1 / total));
}

template <class T>
void LogSoftmax(const T* row, int64_t width, T* result) {
  using V = Pack<T>;
  const V maximum = RowMaximum(row, width);
  const V log_sum = LogSum(row, width, maximum);
  for (int64_t i = 0; i < width; i += V::kLanes) {
    (V::Load(row + i, width - i) - maximum - log_sum).Store(result + i, width - i);
  }
}

template <class T>
void SoftmaxGrad(const T* g, const T* y, int64_t width, T* result) {
  using V = Pack<T>;
  const auto at = [&](const T* row, int64_t i) HWY_ATTR { return V::Load(row + i, width - i, 0); };
  const V shift = RowSum<T>(width, [&](int64_t i) HWY_ATTR { return Select(V(0.75) < at(y, i), at(g, i), V(0)); });
  const auto shifted = [&](int64_t i) HWY_ATTR { return Select(V(0.75) < at(y, i), V(0), at(g, i) - shift); };
  const V mean = RowSum<T>(width, [&](int64_t i) HWY_ATTR { return Chain(shifted(i), at(y, i)); });
  for (int64_t i = 0; i < width; i += V::kLanes) Chain(at(y, i), shifted(i) - mean).Store(result + i, width - i);
}

template <class T>
void LogSoftmaxGrad(const T* g, const T* y, int64_t width, T* result) {
  using V = Pack<T>;
  const auto at = [&](const T* row, int64_t i) HWY_ATTR { return V::Load(row + i, width - i, 0); };
  const V all = SumOfElements(g, width);
  const V others = RowSum<T>(width, [&](int64_t i) HWY_ATTR { return Select(V(-0.5) < at(y, i), V(0), at(g, i)); });
  for (int64_t i = 0; i < width; i += V::kLanes) {
    const auto dominant = V(-0.5) < at(y, i);
    const Exponential<T> weight(AtMost(at(y, i), Format<T>::kExpOverflow));
    const V own = Select(dominant, Chain(at(g, i), -weight.template LessOne<0>()), at(g, i));
    (own - Chain(weight.Value(), Select(dominant, others, all))).Store(result + i, width - i);
  }
}

template <class T>
T ClassLoss(const T* logits, int64_t width, int64_t target) {
  const Pack<T> maximum = RowMaximum(logits, width);
  return hn::GetLane((maximum - Pack<T>::Splat(logits[target]) + LogSum(logits, width, maximum)).raw);
}

template <class T>
void ClassLossGrad(const T* logits, int64_t width, int64_t target, T g, T* result) {
  WriteExponentials(logits, width, result);
  const double own = std::exchange(result[target], T{0});
  const double others = SumOfElements(result, width);
  const double scale = g / (own + others);
  ScaleRow(result, width, Pack<T>(scale));
  result[target] = static_cast<T>(-others * scale);
}

template <class T>
void InstallSoftmaxFor(FloatKernels<T>& kernels) {
  kernels.softmax = Softmax<T>;
  kernels.log_softmax = LogSoftmax<T>;
  kernels.softmax_grad = SoftmaxGrad<T>;
  kernels.log_softmax_grad = LogSoftmaxGrad<T>;
  kernels.class_loss = ClassLoss<T>;
  kernels.class_loss_grad = ClassLossGrad<T>;
}

void InstallSoftmax(SimdKernels& kernels) {
  InstallSoftmaxFor(kernels.f32);
  InstallSoftmaxFor(kernels.f64);
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
