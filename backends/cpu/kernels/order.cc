// Kernels that find positions by the order of the elements along an axis.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>

#include <algorithm>
#include <numeric>

namespace spool::internal {
namespace {

template <class T>
bool IsNan(T value) {
  return value != value;
}

template <class T>
void ArgExtreme(const CpuKernelCall& call) {
  const AroundAxis shape(call.input(0).shape(), call.attr(attr::kAxis));
  const bool greatest = call.def().id == ops::kArgMaxId;
  call.device().ParallelFor(call.output().size(), 4 * shape.size, [&](int64_t begin, int64_t end) {
    for (int64_t lane = begin; lane < end; ++lane) {
      const T* values = call.in<T>(0) + lane / shape.inner * shape.size * shape.inner + lane % shape.inner;
      T best = values[0];
      int64_t position = 0;
      for (int64_t i = 1; i < shape.size && !IsNan(best); ++i) {
        const T value = values[i * shape.inner];
        if (greatest ? value <= best : value >= best) continue;
        best = value;
        position = i;
      }
      call.out<int64_t>()[lane] = position;
    }
  });
}

template <class T>
absl::Status ArgSort(const CpuKernelCall& call) {
  const AroundAxis shape(call.input(0).shape(), call.attr(attr::kAxis));
  const bool descending = call.attr(attr::kDescending);
  const int64_t length = call.attr(attr::kLength);
  const int tasks = call.device().TasksFor(shape.outer * shape.inner, 100 * shape.size);
  const Scratch<int64_t> orders(call.device(), tasks, shape.size);
  SPOOL_RETURN_IF_ERROR(orders.status());
  const auto less = [](T a, T b) { return a < b || (IsNan(b) && !IsNan(a)); };
  call.device().Spread(tasks, shape.outer * shape.inner, [&](int task, int64_t begin, int64_t end) {
    int64_t* order = orders[task];
    for (int64_t lane = begin; lane < end; ++lane) {
      const T* values = call.in<T>(0) + lane / shape.inner * shape.size * shape.inner + lane % shape.inner;
      int64_t* const out = call.out<int64_t>() + lane / shape.inner * length * shape.inner + lane % shape.inner;
      std::iota(order, order + shape.size, int64_t{0});
      // Breaking ties by position makes the sort stable, without the memory that std::stable_sort would allocate.
      const auto before = [&](int64_t i, int64_t j) {
        const T a = values[(descending ? j : i) * shape.inner];
        const T b = values[(descending ? i : j) * shape.inner];
        return less(a, b) || (!less(b, a) && i < j);
      };
      std::nth_element(order, order + length, order + shape.size, before);
      std::sort(order, order + length, before);
      for (int64_t i = 0; i < length; ++i) out[i * shape.inner] = order[i];
    }
  });
  return absl::OkStatus();
}

}  // namespace

absl::Status ArgExtremeKernel(const CpuKernelCall& call) {
  WithArithmeticType(call.input(0).dtype(), [&]<class T>(T) { ArgExtreme<T>(call); });
  return absl::OkStatus();
}

absl::Status ArgSortKernel(const CpuKernelCall& call) {
  return WithArithmeticType(call.input(0).dtype(), [&]<class T>(T) { return ArgSort<T>(call); });
}

}  // namespace spool::internal
