#include "tests/emulator/traffic.h"

#include <spool/backends/cuda/kernels/batches.h>
#include <spool/backends/cuda/kernels/elementwise.h>
#include <spool/backends/cuda/kernels/index.h>
#include <spool/backends/cuda/kernels/normalize.h>
#include <spool/backends/cuda/kernels/product.h>
#include <spool/backends/cuda/kernels/softmax.h>
#include <spool/backends/cuda/kernels/update.h>
#include <spool/backends/cuda/kernels/windows.h>

namespace spool::internal::cuda {
namespace {

template <class... Parts>
int64_t BytesOfAll(const Parts&... parts) {
  return (BytesOf(parts) + ...);
}

int64_t Width(unsigned char dtype) { return SizeOf(static_cast<DType>(dtype)); }

template <class Batch, class Bytes>
int64_t BytesOfEach(const Batch& batch, const Bytes& bytes_of) {
  int64_t bytes = 0;
  for (int i = 0; i < batch.count; ++i) bytes += bytes_of(batch.entries[i]);
  return bytes;
}

// Whether `entry` is what entry_for(dtype) gives for one of the types that kernels compute in.
template <class EntryFor>
bool IsAny(const void* entry, const EntryFor& entry_for) {
  return entry_for(DType::kF32).entry == entry || entry_for(DType::kF64).entry == entry ||
         entry_for(DType::kI64).entry == entry;
}

}  // namespace

int64_t BytesOf(const View& view) {
  int64_t bytes = view.data != nullptr ? view.element_bytes : 0;
  for (int axis = 0; axis < view.axes; ++axis) bytes *= view.strides[axis] != 0 ? view.sizes[axis] : 1;
  return bytes;
}

int64_t BytesOf(const Teams& teams) {
  return teams.states != nullptr ? teams.lines.count * teams.runs * Teams::kStateBytes : 0;
}

int64_t Traffic(const void*, const NoParams&) { return 0; }
int64_t Traffic(const void*, const GuardParams&) { return kMaxChecks * sizeof(Fault); }
int64_t Traffic(const void*, const RelayParams&) { return 2 * sizeof(Fault); }
int64_t Traffic(const void*, const MapParams& p) { return BytesOfAll(p.output, p.inputs[0], p.inputs[1], p.inputs[2]); }
int64_t Traffic(const void*, const DrawParams& p) { return BytesOfAll(p.output, p.high); }
int64_t Traffic(const void*, const ScanParams& p) {
  return BytesOfAll(p.input, p.totals, p.output) + (p.op == ScanOp::kRecurrence ? BytesOf(p.addend) : 0);
}
int64_t Traffic(const void*, const SortParams& p) { return BytesOf(p.keys) + 16 * p.lines.count * p.lines.size; }
int64_t Traffic(const void*, const RadixKeysParams& p) { return BytesOf(p.keys) + 16 * p.lines.count * p.lines.size; }
int64_t Traffic(const void*, const GatherParams& p) { return BytesOfAll(p.indices, p.output, p.output); }
int64_t Traffic(const void*, const ResolveParams& p) { return BytesOf(p.indices) + 8 * p.count; }
int64_t Traffic(const void*, const ScatterParams& p) {
  return 3 * BytesOf(p.updates) + 16 * p.index_lines.count * p.index_lines.size;
}
int64_t Traffic(const void*, const RefuseParams& p) { return BytesOf(p.values); }
int64_t Traffic(const void*, const TrackParams& p) { return 7 * BytesOf(p.before[0]); }
int64_t Traffic(const void*, const WholeProductParams& p) { return BytesOfAll(p.a, p.b, p.output); }
int64_t Traffic(const void*, const SoftmaxParams& p) {
  return BytesOfAll(p.input, p.output) + (p.cotangent.data != p.input.data ? BytesOf(p.cotangent) : 0);
}
int64_t Traffic(const void*, const ClassLossParams& p) {
  return BytesOfAll(p.logits, p.classes, p.cotangent, p.losses, p.gradient);
}
int64_t Traffic(const void*, const PoolParams& p) { return BytesOfAll(p.input, p.output, p.places); }
int64_t Traffic(const void*, const PatchParams& p) { return BytesOfAll(p.images, p.patches); }

int64_t Traffic(const void* entry, const WeighParams& p) {
  return BytesOf(p.mask) + p.groups * p.rows * p.keys * (entry == WeighKernel(DType::kF64).entry ? 16 : 8);
}

int64_t Traffic(const void*, const MoveParams& p) {
  return BytesOfEach(p.batch, [](const auto& entry) { return 2 * entry.bytes; });
}

int64_t Traffic(const void*, const ConvertParams& p) {
  return BytesOfEach(
      p.batch, [](const auto& e) { return e.count * e.rows * e.columns * (Width(e.from_dtype) + Width(e.to_dtype)); });
}

int64_t Traffic(const void*, const FiniteParams& p) {
  return BytesOfEach(p.batch, [](const auto& entry) { return entry.count * Width(entry.dtype); });
}

int64_t Traffic(const void* entry, const AdamParams& p) {
  for (const DType dtype : kRealDTypes) {
    if (entry != AdamKernel(dtype).entry) continue;
    // The moments and any master both ways, and the gradient.
    return BytesOfEach(p.batch, [&](const auto& e) {
      return e.count * (2 * SizeOf(dtype) + (e.master != nullptr ? 7 : 5) * SizeOf(Widened(dtype)));
    });
  }
  return int64_t{p.batch.count} * AdamParams::kFactorBytes;
}

int64_t Traffic(const void* entry, const FoldParams& p) {
  const bool merges = IsAny(entry, [&](DType dtype) { return FoldKernels(p.op, dtype).merge; });
  return BytesOfAll(p.teams, p.output) + (merges ? 0 : BytesOf(p.input));
}

int64_t Traffic(const void*, const NormalizeParams& p) {
  return BytesOfAll(p.input, p.weight, p.bias, p.addend, p.output, p.copy) +
         GroupTable::kStatistics * BytesOf(p.statistics.view);
}

int64_t Traffic(const void* entry, const MomentsParams& p) {
  return BytesOf(p.teams) +
         (IsAny(entry, [](DType dtype) { return MomentsKernels(dtype).merge; }) ? 0 : BytesOf(p.input));
}

int64_t Traffic(const void* entry, const AffineGradParams& p) {
  if (IsAny(entry, [](DType dtype) { return AffineGradKernels(dtype).merge; }))
    return BytesOfAll(p.teams, p.of_weight, p.of_bias);
  return BytesOfAll(p.teams, p.input, p.cotangent, p.addend, p.mask, p.masked) +
         GroupTable::kStatistics * BytesOf(p.statistics.view);
}

}  // namespace spool::internal::cuda
