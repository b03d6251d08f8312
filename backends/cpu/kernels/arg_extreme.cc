// ArgMax and ArgMin. A NaN wins, and otherwise the first of the extremes.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>

#include <algorithm>

namespace spool::internal {
namespace {

template <class T, bool kGreatest>
class ExtremeFinder {
 public:
  ExtremeFinder(const CpuKernelCall& call, const StridedHandle& x)
      : call_(call),
        x_(static_cast<const T*>(x.data())),
        shape_(AroundAxisIn(OrderOf(x), x.shape(), call.attr(attr::kAxis))) {}

  void Run() const {
    const int64_t strips = (shape_.inner + kWidth - 1) / kWidth;
    call_.device().ParallelFor(shape_.outer * strips, shape_.size * std::min(shape_.inner, kWidth),
                               [&](int64_t begin, int64_t end) {
                                 for (int64_t job = begin; job < end; ++job) {
                                   if (shape_.inner == 1) {
                                     call_.out<int64_t>()[job] = InRow(x_ + job * shape_.size);
                                   } else {
                                     InColumns(job / strips, job % strips * kWidth);
                                   }
                                 }
                               });
  }

 private:
  static constexpr int64_t kWidth = 256;
  // A position as wide as the elements lets compilers vectorise the choice of both.
  using Position = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

  static bool Beats(T value, T best) { return !(kGreatest ? value <= best : value >= best) & (best == best); }

  static int64_t Among(const T* values, int64_t count) {
    T best = values[0];
    int64_t position = 0;
    for (int64_t i = 1; i < count; ++i) {
      // Which element wins cannot be predicted, so this is arithmetic rather than a branch.
      position += (i - position) & -static_cast<int64_t>(Beats(values[i], best));
      best = kGreatest ? std::max(best, values[i]) : std::min(best, values[i]);
      if (values[i] != values[i]) [[unlikely]]
        return position;
    }
    return position;
  }

  // The vector loops find the extreme of each block, and only the best block is searched.
  int64_t InRow(const T* row) const {
    constexpr int64_t kBlock = 64;
    if (shape_.size < 2 * kBlock) return Among(row, shape_.size);
    const auto fold = call_.device().simd().Folding(kGreatest ? Fold::kMax : Fold::kMin, DTypeOf<T>()).rows;
    T extremes[kWidth + 1];
    T best = row[0];
    int64_t start = 0;
    for (int64_t first = 0; first < shape_.size; first += kWidth * kBlock) {
      const int64_t count = std::min(kWidth * kBlock, shape_.size - first);
      fold(row + first, count / kBlock, kBlock, extremes);
      if (count % kBlock != 0) fold(row + first + count - count % kBlock, 1, count % kBlock, extremes + count / kBlock);
      const int64_t block = Among(extremes, (count + kBlock - 1) / kBlock);
      if (!Beats(extremes[block], best)) continue;
      best = extremes[block];
      start = first + block * kBlock;
    }
    return std::find_if(row + start, row + shape_.size, [=](T value) { return value == best || value != value; }) - row;
  }

  void InColumns(int64_t outer, int64_t column) const {
    const int64_t width = std::min(kWidth, shape_.inner - column);
    const T* const first = x_ + outer * shape_.size * shape_.inner + column;
    int64_t* const out = call_.out<int64_t>() + outer * shape_.inner + column;
    T best[kWidth];
    std::copy_n(first, width, best);
    std::fill_n(out, width, 0);
    for (int64_t start = 0; start < shape_.size; start += INT32_MAX) {
      Position positions[kWidth];
      std::fill_n(positions, width, -1);
      for (Position i = 0; i < std::min<int64_t>(INT32_MAX, shape_.size - start); ++i) {
        const T* const row = first + (start + i) * shape_.inner;
        for (int64_t j = 0; j < width; ++j) {
          const bool wins = Beats(row[j], best[j]);
          positions[j] = wins ? i : positions[j];
          best[j] = wins ? row[j] : best[j];
        }
      }
      for (int64_t j = 0; j < width; ++j) out[j] = positions[j] < 0 ? out[j] : start + positions[j];
    }
  }

  const CpuKernelCall& call_;
  const T* x_;
  AroundAxis shape_;
};

template <class T>
void FindExtremes(const CpuKernelCall& call, const StridedHandle& x) {
  call.def().id == ops::kArgMaxId ? ExtremeFinder<T, true>(call, x).Run() : ExtremeFinder<T, false>(call, x).Run();
}

}  // namespace

absl::Status ArgExtremeKernel(const CpuKernelCall& call) {
  const StridedHandle& x = call.input(0);
  if (x.dtype() == DType::kI64) {
    FindExtremes<int64_t>(call, x);
    return absl::OkStatus();
  }
  // A float holds any narrower integer.
  const TensorSpec spec{IsFloating(x.dtype())    ? x.dtype()
                        : SizeOf(x.dtype()) == 1 ? DType::kF32
                                                 : DType::kF64,
                        x.shape()};
  const Tensor copy = spec != x.spec() ? call.device().Allocate(spec, x.strides()) : Tensor();
  if (spec != x.spec() && !copy.defined()) return OutOfMemory(spec);
  if (copy.defined()) call.device().CopyInto(x, ArrayOf(copy));
  WithFloatType(spec.dtype, [&]<class T>(T) { FindExtremes<T>(call, copy.defined() ? ArrayOf(copy) : x); });
  return absl::OkStatus();
}

}  // namespace spool::internal
