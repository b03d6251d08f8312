// One pass of a fold. Generated kernels share it with the precompiled one, so both give the same bits. NVRTC reads this
// file too.
#pragma once

#include <spool/backends/cuda/kernels/fold.h>
#include <spool/backends/cuda/kernels/scalars.cuh>

namespace spool::internal::cuda {

// The value of the thread whose lane differs in `bits`. The whole warp must call it.
template <class T>
SPOOL_DEVICE T Exchanged(T x, int bits) {
  return __shfl_xor_sync(0xFFFFFFFF, x, bits);
}
SPOOL_DEVICE Integer Exchanged(Integer x, int bits) { return Integer(Exchanged(x.value, bits)); }

SPOOL_DEVICE double Divided(double sum, double divisor) { return sum / divisor; }
SPOOL_DEVICE Integer Divided(Integer sum, double) { return sum; }

template <class T>
SPOOL_DEVICE bool IsNan(T x) {
  return !(x == x);
}

template <class T>
struct Folded {
  T value;
  // Negative before the first entry.
  int64_t place;

  SPOOL_DEVICE void Add(FoldOp op, const Folded& other) {
    if (op == FoldOp::kSum) {
      value = value + other.value;
    } else if (other.place >= 0 && (place < 0 || other.Beats(op, *this))) {
      *this = other;
    }
  }

  SPOOL_DEVICE bool Beats(FoldOp op, const Folded& other) const {
    if (value == other.value || (IsNan(value) && IsNan(other.value))) return place < other.place;
    return IsNan(value) || (op == FoldOp::kMax ? other.value < value : value < other.value);
  }
};

// T is double or Integer. Calls load(position) for each entry, and store(position, value) for each result.
template <class T, class Load, class Store>
SPOOL_DEVICE void FoldRuns(const FoldParams& p, const Load& load, const Store& store) {
  constexpr int kLanes = FoldParams::kMaxLanes;
  const Lines results = p.lines.Resized(p.runs);
  const int64_t count = results.count * p.runs;
  // A warp stays whole for its shuffles.
  SPOOL_FOR_EACH_THREAD(thread, (count * p.lanes + kLanes - 1) / kLanes * kLanes) {
    const int64_t result = thread / p.lanes;
    const int64_t line = result / (p.runs * results.inner) * results.inner + result % results.inner;
    const int64_t first = result / results.inner % p.runs * p.run;
    const int64_t end = result >= count ? 0 : (first + p.run < p.lines.size ? first + p.run : p.lines.size);
    const int64_t start = p.lines.Position(line, 0);
    Folded<T> folded{T(0), -1};
    for (int64_t entry = first + thread % p.lanes; entry < end; entry += p.lanes) {
      const int64_t position = start + entry * p.lines.inner;
      folded.Add(p.op, {load(position), p.input_places != nullptr ? p.input_places[position] : entry});
    }
    for (int bits = 1; bits < p.lanes; bits *= 2) {
      folded.Add(p.op, {Exchanged(folded.value, bits), p.op != FoldOp::kSum ? Exchanged(folded.place, bits) : 0});
    }
    if (result >= count || thread % p.lanes != 0) continue;
    if (p.output.data != nullptr) store(result, Divided(folded.value, p.divisor));
    if (p.output_places != nullptr) p.output_places[result] = folded.place;
  }
}

}  // namespace spool::internal::cuda
