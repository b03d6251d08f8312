#include <spool/backends/cuda/kernels/axis.h>
#include <spool/backends/cuda/kernels/device.cuh>

namespace spool::internal::cuda {
namespace {

template <class State>
SPOOL_DEVICE void Finish(const FoldParams& p, int64_t line, const State& state) {
  if (p.output.data != nullptr) Store(p.output, line, state.Result(p));
  if (p.places != nullptr) p.places[line] = state.Place();
}

template <class T, class State>
SPOOL_KERNEL Fold(const FoldParams __grid_constant__ p) {
  const auto load = [&](int64_t first, int valid) {
    return Lanewise([&](T x) { return Oriented(p.op, x); }, LoadPack<T>(p.input, first, valid));
  };
  FoldRuns<State>(p.teams, load, [&](int64_t line, const State& state) { Finish(p, line, state); });
}

template <class State>
SPOOL_KERNEL Merge(const FoldParams __grid_constant__ p) {
  SPOOL_FOR_EACH_BLOCK(line, p.teams.lines.count) {
    const auto state = MergedRuns<State>(p.teams, line);
    if (threadIdx.x == 0) Finish(p, line, state);
  }
}

template <class T>
TwoPasses<FoldParams> FoldKernelsIn(FoldOp op) {
  if (op == FoldOp::kSum) return {Entry(Fold<T, Total<T>>), Entry(Merge<Total<T>>)};
  return {Entry(Fold<T, Extreme<T>>), Entry(Merge<Extreme<T>>)};
}

template <class T>
SPOOL_DEVICE T Advanced(const ScanParams& p, T total, int64_t position) {
  const T x = Load<T>(p.input, position);
  if constexpr (std::is_floating_point_v<T>) {
    if (p.op == ScanOp::kLogSumExp) return LogAddExpFunctor::Apply(total, x);
    if (p.op == ScanOp::kRecurrence) return (total == 0 || x == 0 ? T(0) : x * total) + Load<T>(p.addend, position);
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

// Bits whose order as an unsigned number is that of the keys.
SPOOL_DEVICE uint64_t OrderedBits(float key) {
  const unsigned bits = __float_as_uint(key + 0.0F);
  return IsNan(key) ? 0xFFFFFFFF : bits ^ (key < 0 ? 0xFFFFFFFF : 0x80000000);
}
SPOOL_DEVICE uint64_t OrderedBits(double key) {
  const auto bits = static_cast<uint64_t>(__double_as_longlong(key + 0.0));
  return IsNan(key) ? ~uint64_t{0} : bits ^ (key < 0 ? ~uint64_t{0} : uint64_t{1} << 63);
}

template <class T>
SPOOL_KERNEL RadixKeys(const RadixKeysParams __grid_constant__ p) {
  const uint64_t all = ~uint64_t{0} >> (64 - p.bits);
  SPOOL_FOR_EACH_THREAD(thread, p.lines.count * p.lines.size) {
    const int64_t line = thread / p.lines.size;
    const int64_t entry = thread - line * p.lines.size;
    const T key = Load<T>(p.keys, p.lines.Position(line, entry));
    uint64_t bits = 0;
    if constexpr (std::is_floating_point_v<T>) {
      bits = OrderedBits(key);
    } else {
      bits = (key - Integer(p.least)).bits();
    }
    p.digits[thread] = (p.descending ? all - bits : bits) + (all + 1) * line;
    p.entries[thread] = entry;
  }
}

}  // namespace

TwoPasses<FoldParams> FoldKernels(FoldOp op, DType dtype) {
  if (!IsFloating(dtype)) return FoldKernelsIn<Integer>(op);
  return dtype == DType::kF64 ? FoldKernelsIn<double>(op) : FoldKernelsIn<float>(op);
}
Kernel<ScanParams> ScanKernel(DType dtype) { return SPOOL_ANY_ENTRY(Scan, dtype); }
Kernel<RadixKeysParams> RadixKeysKernel(DType dtype) { return SPOOL_ANY_ENTRY(RadixKeys, dtype); }
Kernel<SortParams> SortKernel(DType dtype) { return SPOOL_ANY_ENTRY(Sort, dtype); }

}  // namespace spool::internal::cuda
