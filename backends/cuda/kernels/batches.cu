#include <spool/backends/cuda/kernels/batches.h>
#include <spool/backends/cuda/kernels/device.cuh>

namespace spool::internal::cuda {
namespace {

SPOOL_KERNEL Move(const MoveParams __grid_constant__ p) {
  using Bytes = Pack<unsigned, MoveParams::kThreadBytes / 4>;
  const bool clear = p.clear == nullptr || *p.clear;
  ForEachChunk(p.batch, [&](const MoveParams::Entry& entry, int, int64_t chunk) {
    const int64_t first = (chunk * blockDim.x + threadIdx.x) * MoveParams::kThreadBytes;
    if (first >= entry.bytes) return;
    const char* from = static_cast<const char*>(clear ? entry.from : entry.otherwise) + first;
    char* to = static_cast<char*>(entry.to) + first;
    const int64_t bytes = Least<int64_t>(entry.bytes - first, sizeof(Bytes));
    if ((reinterpret_cast<uintptr_t>(from) | reinterpret_cast<uintptr_t>(to) | bytes) % sizeof(Bytes) == 0) {
      *reinterpret_cast<Bytes*>(to) = *reinterpret_cast<const Bytes*>(from);
    } else {
      for (int64_t i = 0; i < bytes; ++i) to[i] = from[i];
    }
  });
}

// Through shared memory, so that neighbouring threads both read and write neighbours.
template <class T>
SPOOL_DEVICE void TransposeTile(const ConvertParams::Entry& entry, int64_t chunk) {
  constexpr int kTile = ConvertParams::kTile;
  auto* tile = static_cast<T*>(SharedMemory());
  const int64_t across = (entry.columns + kTile - 1) / kTile;
  const int64_t down = (entry.rows + kTile - 1) / kTile;
  const int64_t start = chunk / (across * down) * entry.rows * entry.columns;
  const int64_t top = chunk / across % down * kTile;
  const int64_t left = chunk % across * kTile;
  const unsigned lane = threadIdx.x % kTile;
  for (unsigned i = threadIdx.x / kTile; i < kTile; i += blockDim.x / kTile) {
    if (top + i >= entry.rows || left + lane >= entry.columns) continue;
    tile[i * (kTile + 1) + lane] =
        LoadAt<T>(entry.from, entry.from_dtype, start + (top + i) * entry.columns + left + lane);
  }
  __syncthreads();
  for (unsigned i = threadIdx.x / kTile; i < kTile; i += blockDim.x / kTile) {
    if (left + i >= entry.columns || top + lane >= entry.rows) continue;
    StoreAt(entry.to, entry.to_dtype, start + (left + i) * entry.rows + top + lane, tile[lane * (kTile + 1) + i]);
  }
  __syncthreads();
}

template <class T>
SPOOL_KERNEL Convert(const ConvertParams __grid_constant__ p) {
  ForEachChunk(p.batch, [&](const ConvertParams::Entry& entry, int, int64_t chunk) {
    if (entry.rows > 1) return TransposeTile<T>(entry, chunk);
    const Share share(chunk, entry.columns);
    share.Store(entry.to, entry.to_dtype, share.Load<T>(entry.from, entry.from_dtype));
  });
}

template <class T>
SPOOL_DEVICE bool AreFinite(const Pack<T>& pack) {
  bool finite = true;
#pragma unroll
  for (const T x : pack.at) finite &= IsFiniteFunctor::Apply(x);
  return finite;
}

SPOOL_KERNEL Finite(const FiniteParams __grid_constant__ p) {
  ForEachChunk(p.batch, [&](const FiniteParams::Entry& entry, int, int64_t chunk) {
    const Share share(chunk, entry.count);
    const bool finite = static_cast<DType>(entry.dtype) == DType::kF64
                            ? AreFinite(share.Load<double>(entry.data, entry.dtype))
                            : AreFinite(share.Load<float>(entry.data, entry.dtype));
    if (!finite) *p.finite = false;
  });
}

}  // namespace

Kernel<MoveParams> MoveKernel() { return Entry(Move); }
Kernel<ConvertParams> ConvertKernel(DType dtype) { return SPOOL_ANY_ENTRY(Convert, dtype); }
Kernel<FiniteParams> FiniteKernel() { return Entry(Finite); }

}  // namespace spool::internal::cuda
