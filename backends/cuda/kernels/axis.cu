#include <spool/backends/cuda/kernels/axis.h>
#include <spool/backends/cuda/kernels/device.cuh>

namespace spool::internal::cuda {
namespace {

template <class T>
SPOOL_KERNEL Fold(const FoldParams __grid_constant__ p) {
  FoldRuns<T>(
      p, [&](int64_t position) { return Load<T>(p.input, position); },
      [&](int64_t position, T value) { Store(p.output, position, value); });
}

template <class T>
SPOOL_DEVICE T Advanced(const ScanParams& p, T total, int64_t position) {
  const T x = Load<T>(p.input, position);
  if constexpr (std::is_floating_point_v<T>) {
    if (p.op == ScanOp::kLogSumExp) return LogAddExpFunctor::Apply(total, x);
    if (p.op == ScanOp::kRecurrence) return (total == 0 || x == 0 ? 0 : x * total) + Load<T>(p.addend, position);
  }
  return p.op == ScanOp::kSum ? total + x : total * x;
}

template <class T>
SPOOL_KERNEL Scan(const ScanParams __grid_constant__ p) {
  const Lines totals = p.lines.Resized(p.lines.Runs(p.run));
  SPOOL_FOR_EACH_THREAD(thread, totals.count * totals.size) {
    const int64_t line = thread % totals.count;
    const int64_t run = thread / totals.count;
    T total = T(p.op == ScanOp::kProduct ? 1 : 0);
    if constexpr (std::is_floating_point_v<T>) total = p.op == ScanOp::kLogSumExp ? -kInfinity<T> : total;
    if (p.output.data != nullptr && run > 0) total = Load<T>(p.totals, totals.Position(line, run - 1));
    const int64_t start = p.lines.Position(line, 0);
    for (int64_t entry = run * p.run; entry < min((run + 1) * p.run, p.lines.size); ++entry) {
      const int64_t position = start + (p.reverse ? p.lines.size - 1 - entry : entry) * p.lines.inner;
      total = Advanced(p, total, position);
      if (p.output.data != nullptr) Store(p.output, position, total);
    }
    if (p.output.data == nullptr) Store(p.totals, totals.Position(line, run), total);
  }
}

template <class T>
SPOOL_KERNEL Sort(const SortParams __grid_constant__ p) {
  const int64_t size = p.lines.size;
  SPOOL_FOR_EACH_THREAD(thread, p.lines.count * size) {
    const int64_t line = thread / size;
    const int64_t slot = thread % size;
    const int64_t own = p.from != nullptr ? p.from[thread] : slot;
    const T key = Load<T>(p.keys, p.lines.Position(line, own));
    // Ties go by position, so the order is total and no two threads find the same place.
    const auto goes_first = [&](int64_t entry) {
      const T other = Load<T>(p.keys, p.lines.Position(line, entry));
      if (other == key || (IsNan(other) && IsNan(key))) return entry < own;
      return (other < key || IsNan(key)) != p.descending;
    };
    int64_t place = slot / p.run * p.run;
    if (p.from == nullptr) {
      const int64_t end = min(place + p.run, size);
      for (int64_t entry = place; entry < end; ++entry) place += goes_first(entry) ? 1 : 0;
    } else {
      const int64_t sibling = min((slot / p.run ^ 1) * p.run, size);
      int64_t low = sibling;
      for (int64_t high = min(sibling + p.run, size); low < high;) {
        const int64_t middle = (low + high) / 2;
        if (goes_first(p.from[line * size + middle])) {
          low = middle + 1;
        } else {
          high = middle;
        }
      }
      place = min(place, sibling) + slot % p.run + (low - sibling);
    }
    p.to[line * size + place] = own;
  }
}

}  // namespace

Kernel<FoldParams> FoldKernel(DType dtype) { return IsFloating(dtype) ? Entry(Fold<double>) : Entry(Fold<Integer>); }
Kernel<ScanParams> ScanKernel(DType dtype) { return IsFloating(dtype) ? Entry(Scan<double>) : Entry(Scan<Integer>); }
Kernel<SortParams> SortKernel(DType dtype) { return SPOOL_ANY_ENTRY(Sort, dtype); }

}  // namespace spool::internal::cuda
