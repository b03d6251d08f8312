// These treat a dominant entry as the decompositions in ops/network/softmax.cc do.
#include <spool/backends/cuda/kernels/rows.cuh>
#include <spool/backends/cuda/kernels/softmax.h>

namespace spool::internal::cuda {
namespace {

template <class T>
SPOOL_DEVICE T Chain(T a, T b) {
  return a == 0 || b == 0 ? 0 : a * b;
}

template <class T>
SPOOL_DEVICE void SoftmaxGrad(const SoftmaxParams& p, const Row<T>& row) {
  const T shift = row.Sum([](T g, T y) { return y > T(0.75) ? g : 0; }, p.cotangent, p.input);
  const auto shifted = [&](T g, T y) { return y > T(0.75) ? 0 : g - shift; };
  const T mean = row.Sum([&](T g, T y) { return Chain(shifted(g, y), y); }, p.cotangent, p.input);
  row.Write(
      p.output, [&](T g, T y) { return Chain(y, shifted(g, y) - mean); }, p.cotangent, p.input);
}

template <class T>
SPOOL_DEVICE void LogSoftmaxGrad(const SoftmaxParams& p, const Row<T>& row) {
  T others = 0;
  const auto term = [&](T g, T y) {
    others += y > T(-0.5) ? 0 : g;
    return g;
  };
  const T all = row.Sum(term, p.cotangent, p.input);
  others = BlockFold<AddFunctor>(others);
  const auto slope = [&](T g, T y) {
    const bool dominant = y > T(-0.5);
    return (dominant ? Chain(g, -MathExpm1(y)) : g) - Chain(MathExp(y), dominant ? others : all);
  };
  row.Write(p.output, slope, p.cotangent, p.input);
}

template <class T>
SPOOL_DEVICE void SoftmaxOrItsLog(const SoftmaxParams& p, const Row<T>& row) {
  const T maximum = row.Maximum([](T x) { return x; }, p.input);
  // The greatest entries are counted apart, so that they do not round the others away.
  T peaks = 0;
  const auto term = [&](T x) {
    peaks += x - maximum == 0 ? 1 : 0;
    return x - maximum == 0 ? 0 : MathExp(x - maximum);
  };
  const T rest = row.Sum(term, p.input);
  const T beyond_one = rest + (BlockFold<AddFunctor>(peaks) - 1);
  const bool log = p.op == SoftmaxOp::kLogSoftmax;
  const T by = log ? MathLog1p(beyond_one) : 1 / (1 + beyond_one);
  row.Write(
      p.output, [&](T x) { return log ? x - maximum - by : MathExp(x - maximum) * by; }, p.input);
}

template <class T>
SPOOL_WIDE_KERNEL Softmax(const SoftmaxParams __grid_constant__ p) {
  SPOOL_FOR_EACH_BLOCK(index, p.rows) {
    const Row<T> row(index, p.width);
    if (p.op == SoftmaxOp::kSoftmaxGrad) {
      SoftmaxGrad(p, row);
    } else if (p.op == SoftmaxOp::kLogSoftmaxGrad) {
      LogSoftmaxGrad(p, row);
    } else {
      SoftmaxOrItsLog(p, row);
    }
  }
}

// One pass finds the maximum and the sum together, and a second writes the gradient.
template <class T>
SPOOL_WIDE_KERNEL ClassLoss(const ClassLossParams __grid_constant__ p) {
  SPOOL_FOR_EACH_BLOCK(index, p.rows) {
    const Row<T> row(index, p.width);
    const auto target = Load<int64_t>(p.classes, index);
    const bool counted = target != p.ignored && target >= 0 && target < p.width;
    if (!counted && target != p.ignored && threadIdx.x == 0) Raise(p.check, target);
    const int64_t position = row.start() + (counted ? target : 0);
    const T logit = counted ? Load<T>(p.logits, position) : 0;

    T top = -kInfinity<T>;
    T sum = 0;
    row.ForEachPack([&](int64_t first, int valid) {
      const Pack<T> x = LoadPack<T>(p.logits, first, valid);
      const T before = top;
#pragma unroll
      for (const T entry : x.at) top = MaximumFunctor::Apply(top, entry);
      if (top == -kInfinity<T>) return;
      sum *= MathExp(before - top);
#pragma unroll
      for (int i = 0; i < kPack; ++i) sum += i < valid && first + i != position ? MathExp(x.at[i] - top) : 0;
    });
    const T maximum = BlockFold<MaximumFunctor>(top);
    const T others = BlockFold<AddFunctor>(top == -kInfinity<T> ? 0 : sum * MathExp(top - maximum));
    const T shifted = logit - maximum;
    const T all = others + MathExp(shifted);
    if (p.losses.data != nullptr && threadIdx.x == 0) {
      Store(p.losses, index, !counted ? 0 : shifted == 0 ? MathLog1p(others) : MathLog(all) - shifted);
    }
    if (p.gradient.data == nullptr) continue;

    const T g = counted ? Load<T>(p.cotangent, index) : 0;
    const T scale = g / all;
    row.ForEachPack([&](int64_t first, int valid) {
      Pack<T> x = LoadPack<T>(p.logits, first, valid);
#pragma unroll
      for (int i = 0; i < kPack; ++i) {
        x.at[i] = g == 0 ? 0 : (first + i == position ? -others : MathExp(x.at[i] - maximum)) * scale;
      }
      StorePack(p.gradient, first, valid, x);
    });
  }
}

template <class T>
SPOOL_WIDE_KERNEL Weigh(const WeighParams __grid_constant__ p) {
  SPOOL_FOR_EACH_BLOCK(row, p.groups * p.rows) {
    T* scores = static_cast<T*>(p.scores) + row * p.keys;
    const int64_t query = row / p.rows * p.rows_in_group + p.first + row % p.rows;
    const int64_t seen = query % p.queries + p.reach + 1;
    const bool selects = static_cast<DType>(p.mask.dtype) == DType::kBool;
    // Each score belongs to one thread throughout.
    T maximum = -kInfinity<T>;
    SPOOL_FOR_EACH_IN_BLOCK(i, p.keys) {
      if (i >= seen) {
        scores[i] = -kInfinity<T>;
      } else if (p.masked) {
        const T mask = Load<T>(p.mask, query * p.keys + i);
        scores[i] = selects ? (mask != 0 ? scores[i] : -kInfinity<T>) : scores[i] + mask;
      }
      maximum = MaximumFunctor::Apply(maximum, scores[i]);
    }
    maximum = BlockFold<MaximumFunctor>(maximum);
    T sum = 0;
    SPOOL_FOR_EACH_IN_BLOCK(i, p.keys) sum += scores[i] = MathExp(scores[i] - maximum);
    const T scale = 1 / BlockFold<AddFunctor>(sum);
    SPOOL_FOR_EACH_IN_BLOCK(i, p.keys) scores[i] = i >= seen || maximum == -kInfinity<T> ? 0 : scores[i] * scale;
  }
}

}  // namespace

Kernel<SoftmaxParams> SoftmaxKernel(DType dtype) { return SPOOL_FLOATING_ENTRY(Softmax, dtype); }
Kernel<ClassLossParams> ClassLossKernel(DType dtype) { return SPOOL_FLOATING_ENTRY(ClassLoss, dtype); }
Kernel<WeighParams> WeighKernel(DType dtype) { return SPOOL_FLOATING_ENTRY(Weigh, dtype); }

}  // namespace spool::internal::cuda
