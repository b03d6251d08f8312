// Softmax, LogSoftmax, LogSumExp, the loss of a class, and their gradients: shares the lines among threads.
//
// Long, dense lines are worked on where they lie. Any others are copied, some at a time, to lie side by side.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/strided_copy.h>
#include <spool/base/message.h>
#include <spool/ops/array/refusals.h>
#include <spool/ops/attributes.h>

#include <algorithm>
#include <optional>

namespace spool::internal {
namespace {

// With fewer lines than this between the elements of one, they are better copied to be dense.
constexpr int64_t kFewLines = 8;
constexpr int64_t kShortLine = 16;

LineFunction LineFunctionOf(const OpDef& def) {
  switch (def.id) {
    case ops::kSoftmaxId: return LineFunction::kSoftmax;
    case ops::kLogSoftmaxId: return LineFunction::kLogSoftmax;
    case ops::kSoftmaxGradId: return LineFunction::kSoftmaxGrad;
    case ops::kLogSoftmaxGradId: return LineFunction::kLogSoftmaxGrad;
    case ops::kLogSumExpId: return LineFunction::kLogSumExp;
    case ops::kClassLossId: return LineFunction::kClassLoss;
    default: return LineFunction::kClassLossGrad;
  }
}

template <class T>
class LineRunner {
 public:
  explicit LineRunner(const CpuKernelCall& call)
      : call_(call),
        function_(LineFunctionOf(call.def())),
        has_classes_(function_ >= LineFunction::kClassLoss),
        shape_(AroundAxisIn(OrderOf(call.input(0)), call.input(0).shape(), call.input(0).shape().size() - 1)),
        side_by_side_(shape_.size > 0 &&
                      (shape_.inner > 1 || (shape_.size <= kShortLine && shape_.outer >= kShortLine))) {}

  absl::Status Run() const {
    const CpuDevice& device = call_.device();
    // Neighbouring lines that share a job are evenly spaced.
    const int64_t evenly_spaced = shape_.inner > 1 ? shape_.inner : shape_.outer;
    const int64_t at_once =
        side_by_side_ ? kLinesSideBySide : std::clamp<int64_t>(4096 / (shape_.size + 1), 1, kLinesSideBySide);
    const int64_t strips = (evenly_spaced + at_once - 1) / at_once;
    const int64_t jobs = (shape_.inner > 1 ? shape_.outer : 1) * strips;
    const int tasks = device.TasksFor(jobs, at_once * (4 * shape_.size + 32));
    std::optional<Scratch<T>> scratch;
    if (side_by_side_)
      SPOOL_RETURN_IF_ERROR(scratch.emplace(device, tasks, 2 * shape_.size * kLinesSideBySide).status());
    device.Spread(tasks, jobs, [&](int task, int64_t begin, int64_t end) {
      for (int64_t job = begin; job < end; ++job) {
        const int64_t first = job % strips * at_once;
        RunSome(job / strips * evenly_spaced + first, std::min(at_once, evenly_spaced - first),
                scratch ? (*scratch)[task] : nullptr);
      }
    });
    return absl::OkStatus();
  }

 private:
  void RunSome(int64_t first, int64_t count, T* scratch) const {
    const SimdKernels& simd = call_.device().simd();
    const int64_t start = first / shape_.inner * shape_.size * shape_.inner + first % shape_.inner;
    const bool reduces = function_ == LineFunction::kClassLoss || function_ == LineFunction::kLogSumExp;
    const bool has_y = !has_classes_ && call_.num_inputs() == 2;
    T totals[kLinesSideBySide];
    T cotangents[kLinesSideBySide];
    int64_t classes[kLinesSideBySide];
    Lines<T> lines{count,
                   shape_.size,
                   call_.in<T>(0) + start,
                   reduces ? totals : call_.out<T>() + start,
                   has_y ? call_.in<T>(1) + start : cotangents,
                   classes};
    for (int64_t i = 0; i < (side_by_side_ ? kLinesSideBySide : count) && has_classes_; ++i) {
      const bool counts = i < count && call_.in<int64_t>(1)[first + i] != call_.attr(attr::kIgnoreIndex);
      classes[i] = counts ? call_.in<int64_t>(1)[first + i] : -1;
      cotangents[i] = counts && !reduces ? call_.in<T>(2)[first + i] : 0;
    }

    if (!side_by_side_) {
      if (shape_.size == 0) std::fill_n(totals, count, T{0});
      if (shape_.size > 0) simd.of<T>().along_lines[static_cast<int>(function_)](lines);
    } else {
      const int64_t line_step = shape_.inner > 1 ? 1 : shape_.size;
      const auto staged = [&](const T* from, T* to) {
        if (count < kLinesSideBySide) std::fill_n(to, shape_.size * kLinesSideBySide, T{0});
        CopyMatrix<T>(simd, shape_.size, count, {from, shape_.inner, line_step}, {to, kLinesSideBySide, 1});
        return to;
      };
      lines.x = staged(lines.x, scratch);
      if (has_y) lines.y = staged(lines.y, scratch + shape_.size * kLinesSideBySide);
      T* const result = reduces ? nullptr : std::exchange(lines.result, scratch);
      simd.of<T>().across_lines[static_cast<int>(function_)](lines);
      if (!reduces)
        CopyMatrix<T>(simd, shape_.size, count, {scratch, kLinesSideBySide, 1}, {result, shape_.inner, line_step});
    }
    if (reduces) std::copy_n(totals, count, call_.out<T>() + first);
  }

  const CpuKernelCall& call_;
  LineFunction function_;
  bool has_classes_;
  AroundAxis shape_;
  bool side_by_side_;
};

Axes OrderOfLines(CpuKernelCall::Arrays inputs, Attrs, const Shape&) {
  const Shape& shape = inputs[0]->shape();
  const Axes order = LeadingOrder(inputs.first(inputs.size() == 2 && inputs[1]->shape() == shape ? 2 : 1), shape);
  const AroundAxis around = AroundAxisIn(order, shape, shape.size() - 1);
  return around.size > 1 && (around.inner == 1 || around.inner >= kFewLines) ? order : Axes::Iota(shape.size());
}

}  // namespace

constinit const KernelLayout kLinesLayout{.order = OrderOfLines, .inputs = UINT8_MAX};

absl::Status SoftmaxKernel(const CpuKernelCall& call) {
  return WithFloatType(call.output().dtype(), [&]<class T>(T) { return LineRunner<T>(call).Run(); });
}

absl::Status ClassLossKernel(const CpuKernelCall& call) {
  const int64_t ignored = call.attr(attr::kIgnoreIndex);
  const int64_t count = call.input(0).shape().back();
  for (const int64_t target : absl::MakeSpan(call.in<int64_t>(1), call.input(1).size())) {
    if (target != ignored && (target < 0 || target >= count)) return BadClass(target, count);
  }
  return SoftmaxKernel(call);
}

}  // namespace spool::internal
