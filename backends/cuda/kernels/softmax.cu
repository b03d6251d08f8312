// These treat a dominant entry as the decompositions in ops/network/softmax.cc do.
#include <spool/backends/cuda/kernels/device.cuh>
#include <spool/backends/cuda/kernels/softmax.h>

namespace spool::internal::cuda {
namespace {

template <class T>
SPOOL_DEVICE T Chain(T a, T b) {
  return a == 0 || b == 0 ? 0 : a * b;
}

// One row of a view.
template <class T>
struct Row {
  const View& view;
  int64_t start;

  SPOOL_DEVICE T operator()(int64_t i) const { return Load<T>(view, start + i); }
  SPOOL_DEVICE void Set(int64_t i, T x) const { Store(view, start + i, x); }
};

// Log(Sum(Exp(x - maximum))). The greatest entries are counted apart, so that they do not round the others away.
template <class T>
SPOOL_DEVICE T LogSum(const Row<T>& x, int64_t width, T maximum) {
  double peaks = 0;
  const double rest = BlockSum(width, [&](int64_t i) {
    const T shifted = x(i) - maximum;
    peaks += shifted == 0 ? 1 : 0;
    return shifted == 0 ? 0 : MathExp(shifted);
  });
  return static_cast<T>(MathLog1p(rest + (BlockFold<AddFunctor>(peaks) - 1)));
}

template <class T>
SPOOL_DEVICE void SoftmaxGrad(const Row<T>& g, const Row<T>& y, int64_t width, const Row<T>& result) {
  const auto shift = static_cast<T>(BlockSum(width, [&](int64_t i) { return y(i) > T(0.75) ? g(i) : 0; }));
  const auto shifted = [&](int64_t i) { return y(i) > T(0.75) ? 0 : g(i) - shift; };
  const auto mean = static_cast<T>(BlockSum(width, [&](int64_t i) { return Chain(shifted(i), y(i)); }));
  SPOOL_FOR_EACH_IN_BLOCK(i, width) result.Set(i, Chain(y(i), shifted(i) - mean));
}

template <class T>
SPOOL_DEVICE void LogSoftmaxGrad(const Row<T>& g, const Row<T>& y, int64_t width, const Row<T>& result) {
  const auto all = static_cast<T>(BlockSum(width, g));
  const auto others = static_cast<T>(BlockSum(width, [&](int64_t i) { return y(i) > T(-0.5) ? 0 : g(i); }));
  SPOOL_FOR_EACH_IN_BLOCK(i, width) {
    const bool dominant = y(i) > T(-0.5);
    const T own = dominant ? Chain(g(i), -MathExpm1(y(i))) : g(i);
    result.Set(i, own - Chain(MathExp(y(i)), dominant ? others : all));
  }
}

template <class T>
SPOOL_KERNEL Softmax(const SoftmaxParams __grid_constant__ p) {
  SPOOL_FOR_EACH_BLOCK(row, p.rows) {
    const Row<T> x{p.input, row * p.width};
    const Row<T> result{p.output, row * p.width};
    if (p.op == SoftmaxOp::kSoftmaxGrad) {
      SoftmaxGrad<T>({p.cotangent, x.start}, x, p.width, result);
    } else if (p.op == SoftmaxOp::kLogSoftmaxGrad) {
      LogSoftmaxGrad<T>({p.cotangent, x.start}, x, p.width, result);
    } else if (const auto maximum = static_cast<T>(BlockMaximum(p.width, x)); p.op == SoftmaxOp::kLogSoftmax) {
      const T log_sum = LogSum(x, p.width, maximum);
      SPOOL_FOR_EACH_IN_BLOCK(i, p.width) result.Set(i, x(i) - maximum - log_sum);
    } else {
      const auto term = [&](int64_t i) { return MathExp(x(i) - maximum); };
      const auto scale = static_cast<T>(1 / BlockSum(p.width, term));
      SPOOL_FOR_EACH_IN_BLOCK(i, p.width) result.Set(i, term(i) * scale);
    }
  }
}

template <class T>
SPOOL_KERNEL ClassLoss(const ClassLossParams __grid_constant__ p) {
  SPOOL_FOR_EACH_BLOCK(row, p.rows) {
    const Row<T> x{p.logits, row * p.width};
    const auto target = Load<int64_t>(p.classes, row);
    const bool counted = target != p.ignored && target >= 0 && target < p.width;
    if (!counted && target != p.ignored && threadIdx.x == 0) Raise(p.check, target);
    const auto maximum = static_cast<T>(BlockMaximum(p.width, x));
    if (!p.gradient) {
      const T loss = counted ? maximum - x(target) + LogSum(x, p.width, maximum) : 0;
      if (threadIdx.x == 0) Store(p.output, row, loss);
      continue;
    }
    const T g = counted ? Load<T>(p.cotangent, row) : 0;
    const auto term = [&](int64_t i) { return MathExp(x(i) - maximum); };
    const double others = BlockSum(p.width, [&](int64_t i) { return i == target ? 0 : term(i); });
    const double scale = g == 0 ? 0 : g / (term(target) + others);
    SPOOL_FOR_EACH_IN_BLOCK(i, p.width) {
      const T share = i == target ? static_cast<T>(-others * scale) : term(i) * static_cast<T>(scale);
      Store(p.output, x.start + i, g == 0 ? 0 : share);
    }
  }
}

template <class T>
SPOOL_KERNEL Weigh(const WeighParams __grid_constant__ p) {
  SPOOL_FOR_EACH_BLOCK(row, p.groups * p.rows) {
    T* scores = static_cast<T*>(p.scores) + row * p.keys;
    const int64_t query = row / p.rows * p.rows_in_group + p.first + row % p.rows;
    const int64_t seen = query % p.queries + p.reach + 1;
    const bool selects = static_cast<DType>(p.mask.dtype) == DType::kBool;
    // Each score belongs to one thread throughout.
    const auto maximum = static_cast<T>(BlockMaximum(p.keys, [&](int64_t i) {
      if (i >= seen) return scores[i] = -kInfinity<T>;
      if (!p.masked) return scores[i];
      const T mask = Load<T>(p.mask, query * p.keys + i);
      return scores[i] = selects ? (mask != 0 ? scores[i] : -kInfinity<T>) : scores[i] + mask;
    }));
    const auto scale =
        static_cast<T>(1 / BlockSum(p.keys, [&](int64_t i) { return scores[i] = MathExp(scores[i] - maximum); }));
    SPOOL_FOR_EACH_IN_BLOCK(i, p.keys) scores[i] = i >= seen || maximum == -kInfinity<T> ? 0 : scores[i] * scale;
  }
}

}  // namespace

Kernel<SoftmaxParams> SoftmaxKernel(DType dtype) { return SPOOL_FLOATING_ENTRY(Softmax, dtype); }
Kernel<ClassLossParams> ClassLossKernel(DType dtype) { return SPOOL_FLOATING_ENTRY(ClassLoss, dtype); }
Kernel<WeighParams> WeighKernel(DType dtype) { return SPOOL_FLOATING_ENTRY(Weigh, dtype); }

}  // namespace spool::internal::cuda
