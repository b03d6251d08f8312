#include <spool/backends/cuda/kernels/device.cuh>
#include <spool/backends/cuda/kernels/index.h>

namespace spool::internal::cuda {
namespace {

SPOOL_DEVICE int64_t Resolved(const IndexRange& range, const View& indices, int64_t position) {
  const auto index = Load<int64_t>(indices, position);
  if (index >= range.least && index < range.size) return index < 0 ? index + range.size : index;
  Raise(range.check, index);
  return 0;
}

SPOOL_DEVICE int64_t LineOf(const Lines& lines, int64_t position) {
  return position / (lines.size * lines.inner) * lines.inner + position % lines.inner;
}

template <class T>
SPOOL_KERNEL Gather(const GatherParams __grid_constant__ p) {
  SPOOL_FOR_EACH_THREAD(position, p.lines.count * p.lines.size) {
    const int64_t index = Resolved(p.range, p.indices, position);
    Store(p.output, position,
          Load<T>(p.input, p.lines.Resized(p.range.size).Position(LineOf(p.lines, position), index)));
  }
}

SPOOL_KERNEL Resolve(const ResolveParams __grid_constant__ p) {
  SPOOL_FOR_EACH_THREAD(position, p.count) p.resolved[position] = Resolved(p.range, p.indices, position);
}

template <class T>
SPOOL_KERNEL Scatter(const ScatterParams __grid_constant__ p) {
  SPOOL_FOR_EACH_THREAD(thread, p.lines.count * p.lines.size) {
    const int64_t line = LineOf(p.lines, thread);
    const int64_t index_line = p.index_lines.inner == 1 ? line / p.lines.inner : line;
    const int64_t* order = p.order + index_line * p.lines.size;
    const auto index_at = [&](int64_t rank) { return p.indices[p.index_lines.Position(index_line, order[rank])]; };

    int64_t rank = thread / p.lines.inner % p.lines.size;
    const int64_t index = index_at(rank);
    if (rank > 0 && index_at(rank - 1) == index) continue;
    const int64_t target = p.lines.Resized(p.size).Position(line, index);
    T value = Load<T>(p.output, target);
    for (; rank < p.lines.size && index_at(rank) == index; ++rank) {
      const T update = Load<T>(p.updates, p.lines.Position(line, order[rank]));
      value = p.add ? value + update : update;
    }
    Store(p.output, target, value);
  }
}

SPOOL_KERNEL Refuse(const RefuseParams __grid_constant__ p) {
  SPOOL_FOR_EACH_THREAD(position, p.count) {
    const auto value = Load<int64_t>(p.values, position);
    if ((value >= p.low && value <= p.high) == p.inside) Raise(p.check, value);
  }
}

}  // namespace

Kernel<GatherParams> GatherKernel(DType dtype) { return SPOOL_ANY_ENTRY(Gather, dtype); }
Kernel<ResolveParams> ResolveKernel() { return Entry(Resolve); }
Kernel<ScatterParams> ScatterKernel(DType dtype) { return SPOOL_ANY_ENTRY(Scatter, dtype); }
Kernel<RefuseParams> RefuseKernel() { return Entry(Refuse); }

}  // namespace spool::internal::cuda
