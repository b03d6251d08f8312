// The running totals, which accumulate in f64 or i64.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/ops/attributes.h>

#include <algorithm>
#include <cmath>

namespace spool::internal {
namespace {

// Sets each element to step(the total so far, its position). Neighbouring lanes advance together.
template <class T, class Total, class Step>
void Accumulate(const CpuKernelCall& call, Total first, const Step& step) {
  constexpr int64_t kWidth = 256;
  const AroundAxis shape(call.output().shape(), call.attr(attr::kAxis));
  const bool reverse = call.attr(attr::kReverse);
  const int64_t strips = (shape.inner + kWidth - 1) / kWidth;
  T* const out = call.out<T>();
  call.device().ParallelFor(
      shape.outer * strips, 8 * shape.size * std::min(shape.inner, kWidth), [&](int64_t begin, int64_t end) {
        Total totals[kWidth];
        for (int64_t job = begin; job < end; ++job) {
          const int64_t column = job % strips * kWidth;
          const int64_t width = std::min(kWidth, shape.inner - column);
          std::fill_n(totals, width, first);
          for (int64_t i = 0; i < shape.size; ++i) {
            const int64_t start =
                (job / strips * shape.size + (reverse ? shape.size - 1 - i : i)) * shape.inner + column;
            for (int64_t j = 0; j < width; ++j) out[start + j] = static_cast<T>(totals[j] = step(totals[j], start + j));
          }
        }
      });
}

double LogAddExp(double a, double b) {
  // Equal infinities have no difference.
  return (a < b ? b : a) + std::log1p(std::exp(a == b ? 0 : -std::abs(a - b)));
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
    if (id == ops::kLogCumSumExpId) {
      return Accumulate<T>(call, -HUGE_VAL, [x](double total, int64_t i) { return LogAddExp(total, x[i]); });
    }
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
