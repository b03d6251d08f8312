// The running totals, which accumulate in f64 or i64.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/ops/attributes.h>

#include <algorithm>
#include <cmath>

namespace spool::internal {
namespace {

// The lines along the op's axis, in the direction that it runs in.
struct RunningLines : AroundAxis {
  explicit RunningLines(const CpuKernelCall& call)
      : AroundAxis(AroundAxisIn(OrderOf(call.output()), call.output().shape(), call.attr(attr::kAxis))),
        step(call.attr(attr::kReverse) ? -inner : inner) {}

  int64_t StartOf(int64_t line) const {
    return (line / inner * size + (step < 0 ? size - 1 : 0)) * inner + line % inner;
  }

  int64_t step;
};

// Sets each element to step(the total so far, its position). Lines that lie side by side advance together.
template <class T, class Total, class Step>
void Accumulate(const CpuKernelCall& call, Total first, const Step& step) {
  constexpr int64_t kWidth = 256;
  const RunningLines lines(call);
  T* const out = call.out<T>();
  if (lines.inner < 4) {
    return call.device().ParallelFor(lines.outer * lines.inner, 4 * lines.size, [=](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        Total total = first;
        for (int64_t left = lines.size, at = lines.StartOf(line), stride = lines.step; left > 0; --left, at += stride) {
          total = step(total, at);
          out[at] = static_cast<T>(total);
        }
      }
    });
  }
  const int64_t strips = (lines.inner + kWidth - 1) / kWidth;
  call.device().ParallelFor(lines.outer * strips, 4 * lines.size * std::min(lines.inner, kWidth),
                            [&](int64_t begin, int64_t end) {
                              Total totals[kWidth];
                              for (int64_t job = begin; job < end; ++job) {
                                const int64_t column = job % strips * kWidth;
                                const int64_t width = std::min(kWidth, lines.inner - column);
                                std::fill_n(totals, width, first);
                                for (int64_t i = 0, at = lines.StartOf(job / strips * lines.inner + column);
                                     i < lines.size; ++i, at += lines.step) {
                                  for (int64_t j = 0; j < width; ++j) {
                                    totals[j] = step(totals[j], at + j);
                                    out[at + j] = static_cast<T>(totals[j]);
                                  }
                                }
                              }
                            });
}

// A total is peak + Log1p(rest), where the peak is the greatest term so far. The exponentials and the logarithms then
// do not wait for each other, and go through the vector loops.
template <class T>
void AccumulateExponentials(const CpuKernelCall& call) {
  constexpr int64_t kPiece = 256;
  const RunningLines lines(call);
  const auto apply = [&](const OpDef& op, double* values, int64_t count) {
    const void* const input = values;
    call.device().simd().Elementwise(op, DType::kF64)(count, values, &input);
  };
  call.device().ParallelFor(lines.outer * lines.inner, 32 * lines.size, [&](int64_t begin, int64_t end) {
    double peaks[kPiece + 1];
    double terms[kPiece];
    for (int64_t line = begin; line < end; ++line) {
      peaks[0] = -HUGE_VAL;
      double rest = -1;
      for (int64_t done = 0, at = lines.StartOf(line); done < lines.size; done += kPiece, at += kPiece * lines.step) {
        const int64_t count = std::min(kPiece, lines.size - done);
        for (int64_t i = 0; i < count; ++i) {
          const double x = call.in<T>(0)[at + i * lines.step];
          // Equal infinities have no difference.
          terms[i] = x == peaks[i] ? 0 : -std::abs(x - peaks[i]);
          peaks[i + 1] = std::max(peaks[i], x);
        }
        apply(ops::kExp, terms, count);
        for (int64_t i = 0; i < count; ++i)
          terms[i] = rest = peaks[i + 1] > peaks[i] ? (rest + 1) * terms[i] : rest + terms[i];
        apply(ops::kLog1p, terms, count);
        for (int64_t i = 0; i < count; ++i)
          call.out<T>()[at + i * lines.step] = static_cast<T>(peaks[i + 1] + terms[i]);
        peaks[0] = peaks[count];
      }
    }
  });
}

template <class T>
void Run(const CpuKernelCall& call) {
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;
  const T* const x = call.in<T>(0);
  const int id = call.def().id;
  if (id == ops::kCumSumId) return Accumulate<T>(call, Total{0}, [x](Total sum, int64_t i) { return sum + x[i]; });
  if (id == ops::kCumProdId)
    return Accumulate<T>(call, Total{1}, [x](Total product, int64_t i) { return product * x[i]; });
  if constexpr (std::is_floating_point_v<T>) {
    if (id == ops::kLogCumSumExpId) return AccumulateExponentials<T>(call);
    Accumulate<T>(call, 0.0,
                  [x, b = call.in<T>(1)](double y, int64_t i) { return (y == 0 || x[i] == 0 ? 0 : x[i] * y) + b[i]; });
  }
}

}  // namespace

absl::Status CumulativeKernel(const CpuKernelCall& call) {
  if (call.output().dtype() == DType::kI64) {
    Run<int64_t>(call);
  } else {
    WithFloatType(call.output().dtype(), [&]<class T>(T) { Run<T>(call); });
  }
  return absl::OkStatus();
}

}  // namespace spool::internal
