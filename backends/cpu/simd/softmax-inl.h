// Softmax and its relatives. They treat a dominant entry as the decompositions in ops/network/softmax.cc do.
// It has no guard: it is included once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

template <class T>
constexpr T kMasked = -std::numeric_limits<T>::infinity();

// Each of these two walks some lines, a vector at a time. What it gives for a line as a whole is in all of its lanes.
// This one has a single line.
template <class T>
struct AlongLine {
  using V = Pack<T>;
  static constexpr int64_t kLines = 1;
  static constexpr int64_t kStep = V::kLanes;

  HWY_INLINE V Load(const T* all, int64_t i, T rest) const { return V::Load(all + first * width + i, width - i, rest); }
  HWY_INLINE void Store(V x, T* all, int64_t i) const { x.Store(all + first * width + i, width - i); }
  int64_t Place(int64_t /*line*/, int64_t i) const { return first * width + i; }
  static HWY_INLINE V OfLines(const T* values) { return V::Splat(*values); }
  static HWY_INLINE V Greatest(V x) { return hn::MaxOfLanes(typename V::Tag(), x.raw); }
  static HWY_INLINE V Total(V x) { return hn::SumOfLanes(typename V::Tag(), x.raw); }

  int64_t first;
  int64_t width;
};

// This one has a line in each lane.
template <class T>
struct AcrossLines {
  using V = Pack<T>;
  static constexpr int64_t kLines = V::kLanes;
  static constexpr int64_t kStep = 1;

  HWY_INLINE V Load(const T* all, int64_t i, T /*rest*/) const { return V::Load(all + Place(0, i)); }
  HWY_INLINE void Store(V x, T* all, int64_t i) const { x.Store(all + Place(0, i)); }
  int64_t Place(int64_t line, int64_t i) const { return i * kLinesSideBySide + first + line; }
  static HWY_INLINE V OfLines(const T* values) { return V::Load(values); }
  static HWY_INLINE V Greatest(V x) { return x; }
  static HWY_INLINE V Total(V x) { return x; }

  int64_t first;
  int64_t width;
};

template <class T>
HWY_INLINE Pack<T> Chain(Pack<T> a, Pack<T> b) {
  return Select((a == 0) | (b == 0), Pack<T>(0), a * b);
}

template <class T, class Walk>
class LineFunctions {
 public:
  template <void (LineFunctions::*kFunction)() const>
  static HWY_FLATTEN void OfEach(const Lines<T>& lines) {
    for (LineFunctions some(lines); some.walk_.first < lines.count; some.walk_.first += Walk::kLines)
      (some.*kFunction)();
  }

  HWY_INLINE void Softmax() const { Scale(V(1) / WriteExponentials()); }

  HWY_INLINE void LogSoftmax() const {
    const V maximum = Maximum();
    const V log_sum = LogSum(maximum);
    Write([&](int64_t i) HWY_ATTR { return At(p_.x, i) - maximum - log_sum; });
  }

  HWY_INLINE void SoftmaxGrad() const {
    const V shift = Sum([&](int64_t i) HWY_ATTR { return Select(V(0.75) < At(p_.y, i), At(p_.x, i), V(0)); });
    const auto shifted = [&](int64_t i) HWY_ATTR { return Select(V(0.75) < At(p_.y, i), V(0), At(p_.x, i) - shift); };
    const V mean = Sum([&](int64_t i) HWY_ATTR { return Chain(shifted(i), At(p_.y, i)); });
    Write([&](int64_t i) HWY_ATTR { return Chain(At(p_.y, i), shifted(i) - mean); });
  }

  HWY_INLINE void LogSoftmaxGrad() const {
    const V all = Sum([&](int64_t i) HWY_ATTR { return At(p_.x, i); });
    const V others = Sum([&](int64_t i) HWY_ATTR { return Select(V(-0.5) < At(p_.y, i), V(0), At(p_.x, i)); });
    Write([&](int64_t i) HWY_ATTR {
      const auto dominant = V(-0.5) < At(p_.y, i);
      const Exponential<T> weight(AtMost(At(p_.y, i), Format<T>::kExpOverflow));
      const V own = Select(dominant, Chain(At(p_.x, i), -weight.template LessOne<0>()), At(p_.x, i));
      return own - Chain(weight.Value(), Select(dominant, others, all));
    });
  }

  HWY_INLINE void LogSumExp() const {
    const V maximum = Maximum();
    const auto infinite = MathAbs(maximum) == -kMasked<T>;
    const V log_sum = LogSum(Select(infinite, V(0), maximum));
    Select(infinite & (log_sum == log_sum), maximum, maximum + log_sum).Store(p_.result + walk_.first, Walk::kLines);
  }

  HWY_INLINE void ClassLoss() const {
    T lanes[V::kLanes] = {};
    for (int64_t line = 0; line < Walk::kLines; ++line) lanes[line] = p_.x[PlaceOfClass(line)];
    const V maximum = Maximum();
    (maximum - Walk::OfLines(lanes) + LogSum(maximum)).Store(lanes);
    for (int64_t line = 0; line < Walk::kLines; ++line) {
      p_.result[walk_.first + line] = p_.classes[walk_.first + line] < 0 ? 0 : lanes[line];
    }
  }

  HWY_INLINE void ClassLossGrad() const {
    T lanes[V::kLanes] = {};
    WriteExponentials();
    for (int64_t line = 0; line < Walk::kLines; ++line)
      lanes[line] = std::exchange(p_.result[PlaceOfClass(line)], T{0});
    const V others = Sum([&](int64_t i) HWY_ATTR { return At(p_.result, i); });
    const V g = Walk::OfLines(p_.y + walk_.first);
    const V scale = g / (Walk::OfLines(lanes) + others);
    // A loss that nothing depends on gives zeros, whatever its logits are.
    Write([&](int64_t i) HWY_ATTR { return Select(g == 0, V(0), At(p_.result, i) * scale); });
    Select(g == 0, V(0), -others * scale).Store(lanes);
    for (int64_t line = 0; line < Walk::kLines; ++line) p_.result[PlaceOfClass(line)] = lanes[line];
  }

 private:
  using V = Pack<T>;

  explicit HWY_INLINE LineFunctions(const Lines<T>& lines) : p_(lines), walk_{0, lines.width} {}

  HWY_INLINE V At(const T* all, int64_t i) const { return walk_.Load(all, i, 0); }
  int64_t PlaceOfClass(int64_t line) const {
    return walk_.Place(line, std::max<int64_t>(p_.classes[walk_.first + line], 0));
  }

  template <class Term>
  HWY_INLINE void Write(const Term& term) const {
    for (int64_t i = 0; i < walk_.width; i += Walk::kStep) walk_.Store(term(i), p_.result, i);
  }
  HWY_INLINE void Scale(V factor) const {
    Write([&](int64_t i) HWY_ATTR { return At(p_.result, i) * factor; });
  }

  // Blocks of terms are added up first, and their sums are added as Kahan does.
  template <class Term>
  HWY_INLINE V Sum(const Term& term) const {
    constexpr int64_t kBlock = 32 * Walk::kStep;
    V total = 0;
    V lost = 0;
    for (int64_t start = 0; start < walk_.width; start += kBlock) {
      V sum = Select(lost == lost, lost, V(0));
      for (int64_t i = start; i < std::min(start + kBlock, walk_.width); i += Walk::kStep) sum = sum + term(i);
      const V next = total + sum;
      lost = (total - next + sum) + next * 0;
      total = next;
    }
    return Walk::Total(total);
  }

  // May miss a NaN, which then reaches every result through the sum.
  HWY_INLINE V Maximum() const {
    V maximum = V::Splat(kMasked<T>);
    for (int64_t i = 0; i < walk_.width; i += Walk::kStep)
      maximum = hn::Max(maximum.raw, walk_.Load(p_.x, i, kMasked<T>).raw);
    return Walk::Greatest(maximum);
  }

  // Gives their sum.
  HWY_INLINE V WriteExponentials() const {
    const V maximum = Maximum();
    return Sum([&](int64_t i) HWY_ATTR {
      const V term = MathDecay(walk_.Load(p_.x, i, kMasked<T>) - maximum);
      walk_.Store(term, p_.result, i);
      return term;
    });
  }

  // Log(Sum(Exp(x - maximum))).
  HWY_INLINE V LogSum(V maximum) const {
    V peaks = 0;
    const V rest = Sum([&](int64_t i) HWY_ATTR {
      const V shifted = walk_.Load(p_.x, i, kMasked<T>) - maximum;
      peaks = peaks + Select(shifted == 0, V(1), V(0));
      return Select(shifted == 0, V(0), MathDecay(shifted));
    });
    return MathLog1p(rest + (Walk::Total(peaks) - 1));
  }

  const Lines<T> p_;
  Walk walk_;
};

template <class T, class Walk>
std::array<void (*)(const Lines<T>&), kNumLineFunctions> LineFunctionsFor() {
  using F = LineFunctions<T, Walk>;
  return {F::template OfEach<&F::Softmax>,      F::template OfEach<&F::LogSoftmax>,
          F::template OfEach<&F::SoftmaxGrad>,  F::template OfEach<&F::LogSoftmaxGrad>,
          F::template OfEach<&F::LogSumExp>,    F::template OfEach<&F::ClassLoss>,
          F::template OfEach<&F::ClassLossGrad>};
}

template <class T>
void InstallSoftmaxFor(FloatKernels<T>& kernels) {
  kernels.along_lines = LineFunctionsFor<T, AlongLine<T>>();
  kernels.across_lines = LineFunctionsFor<T, AcrossLines<T>>();
}

void InstallSoftmax(SimdKernels& kernels) {
  InstallSoftmaxFor(kernels.f32);
  InstallSoftmaxFor(kernels.f64);
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
