// Doubles of the adapters. They refuse what the libraries' documents say that those refuse, and some more besides,
// since any plan may be refused. An array that breaks a description's own terms is a violation.
#include <spool/backends/cuda/layout.h>

#include <algorithm>

#include "tests/emulator/definitions.h"
#include "tests/emulator/machine.h"

namespace spool::internal::cuda {
namespace {

using Arrays = absl::Span<const Array>;
using emulator::Work;

void Require(bool holds, const char* rule) {
  if (!holds) emulator::Violate(rule);
}

// In steps of 16 bytes, on all but one axis.
bool IsAligned(const Array& x) {
  return AlignmentOf(x) >= 16 && std::ranges::all_of(Axes::Iota(x.rank()), [&](int64_t axis) {
           return x.strides[axis] == 1 || x.strides[axis] * SizeOf(x.dtype) % 16 == 0;
         });
}

// Each gives the work, or nothing for a refusal.

std::optional<Work> Consider(const ProductCall& call, Arrays arrays) {
  using enum ProductCall::Position;
  const auto by_rows = [](const Array& x) { return !x || (x.strides[1] == 1 && x.strides[0] >= x.shape[1]); };
  for (const int factor : {kA, kB})
    Require(by_rows(arrays[factor]) || by_rows(arrays[factor].Transposed()), "a factor that is no matrix");
  for (const int other : {kC, kAddend, kBeforeGelu})
    Require(by_rows(arrays[other]), "a result that does not lie by rows");
  for (const int other : {kBias, kAddend, kBeforeGelu, kRowSums})
    Require(!arrays[other] || arrays[other].dtype == arrays[kC].dtype, "an epilogue's dtype");
  if (arrays[kBeforeGelu] && arrays[kBeforeGelu].strides[0] % 8 != 0) return std::nullopt;
  if ((arrays[kRowSums] || call.gelu != ProductCall::Gelu::kNone) && !std::ranges::all_of(arrays, IsAligned))
    return std::nullopt;
  const bool on_tensor_cores = IsHalf(arrays[kA].dtype) || call.tf32 != 0;
  return Work{on_tensor_cores ? Work::Kind::kProduct : Work::Kind::kPlainProduct, "product", 0,
              2 * static_cast<double>(arrays[kC].size() * arrays[kA].shape[1])};
}

std::optional<Work> Consider(const ConvCall& call, Arrays arrays) {
  const int rank = arrays[0].rank();
  const auto all_lie_in = [&](const Axes& order) {
    return std::ranges::all_of(arrays, [&](const Array& x) { return LiesIn(x, order); });
  };
  Require((rank == 4 || rank == 5) && (all_lie_in(Axes::Iota(rank)) || all_lie_in(ChannelsLast(rank))),
          "a convolution's layout");
  const Shape& weight = arrays[ConvCall::kWeight].shape;
  if (call.result == ConvCall::kWeight && weight[1] != arrays[ConvCall::kX].shape[1]) return std::nullopt;
  const bool on_tensor_cores = IsHalf(arrays[0].dtype) || call.tf32 != 0;
  return Work{on_tensor_cores ? Work::Kind::kFusedProduct : Work::Kind::kPlainProduct, "convolution", 0,
              2 * static_cast<double>(arrays[ConvCall::kY].size() * weight.From(1).Product())};
}

std::optional<Work> Consider(const AttentionCall& call, Arrays arrays) {
  using enum AttentionCall::Position;
  const bool backward = static_cast<bool>(arrays[kCotangent]);
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Array& x = arrays[i];
    Require(!x || x.rank() == 4, "attention without four axes");
    if (!x || i == kLogSums) continue;
    if (!IsHalf(x.dtype) || x.strides[3] != 1 || x.shape[3] % 8 != 0 || x.shape[3] > (backward ? 128 : 256) ||
        !IsAligned(x))
      return std::nullopt;
  }
  const int64_t keys = arrays[kKey].shape[2];
  Require(call.mask != AttentionCall::Mask::kCausalFromEnd || keys >= arrays[kQuery].shape[2],
          "a query that sees no key");
  if (keys == 1 || (backward && arrays[kQuery].shape[2] == 1)) return std::nullopt;
  // The gradient takes five products where the result takes two, and a causal mask saves half of them.
  return Work{Work::Kind::kFusedProduct, "attention", 0,
              static_cast<double>(arrays[kQuery].size() * keys) * (backward ? 5 : 2) *
                  (call.mask == AttentionCall::Mask::kNone ? 2 : 1)};
}

std::optional<Work> Consider(const FactorCall& call, Arrays arrays) {
  for (const Array& x : arrays) Require(x.rank() < 3 || LiesIn(x, {0, 2, 1}), "a matrix that does not lie by columns");
  const Shape& shape = arrays[0].shape;
  Require(shape[1] >= shape[2], "a wide matrix");
  if (call.kind == FactorCall::Kind::kSvd && shape[0] > 2) return std::nullopt;
  return Work{Work::Kind::kOtherLibrary, "factorisation", 0};
}

std::optional<Work> Consider(const SortCall& call, Arrays) {
  Require(call.bits > 0 && call.bits <= 64, "a sort's bits");
  return Work{Work::Kind::kOtherLibrary, "sort", 0};
}

std::optional<Work> Consider(const ScanCall&, Arrays) { return Work{Work::Kind::kOtherLibrary, "scan", 0}; }

std::optional<Work> Consider(const FftCall&, Arrays arrays) {
  for (const Array& x : arrays)
    Require(x.dense() && AlignmentOf(x) >= 2 * SizeOf(x.dtype), "lines that are not dense and aligned");
  return Work{Work::Kind::kOtherLibrary, "fft", 0};
}

absl::Status Queue(cudaStream_t stream, const LibraryCall& call, Work work, Arrays given) {
  const std::lock_guard lock(emulator::TheMachine().mutex);
  emulator::DeviceMemory& memory = emulator::TheMachine().memory;
  std::vector<Array> arrays(given.begin(), given.end());
  for (Array& array : arrays) {
    if (!array) continue;
    Require(memory.Holds(array.data, array.extent() * SizeOf(array.dtype), stream->gpu),
            "an array that does not lie within one block");
    array.data = memory.Behind(array.data);
    work.bytes += array.bytes();
  }
  ++emulator::counters().library_calls;
  const cudaError_t queued = emulator::Enqueue(stream, work, [=] { emulator::Compute(call, arrays); });
  return queued == cudaSuccess ? absl::OkStatus() : absl::InternalError("a library's stream is not of the current GPU");
}

absl::StatusOr<Adapter> OpenDouble(cudaStream_t stream) {
  return Adapter([=](const LibraryCall& call, Arrays planned) -> absl::StatusOr<Plan> {
    const std::optional<Work> work = std::visit([&](const auto& terms) { return Consider(terms, planned); }, call);
    if (!work.has_value() || emulator::settings().libraries_refuse) return absl::UnimplementedError("refused");
    // The most that cuBLASLt is allowed is assumed for all, but a repeatable gradient of attention keeps that of its
    // scores.
    int64_t workspace = emulator::settings().executes ? 256 : 32 << 20;
    if (std::holds_alternative<AttentionCall>(call) && planned[AttentionCall::kCotangent]) {
      workspace += planned[AttentionCall::kLogSums].size() * planned[AttentionCall::kKey].shape[2] * 2;
    }
    return Plan{workspace, [=](Arrays arrays, void*) { return Queue(stream, call, *work, arrays); }};
  });
}

}  // namespace

absl::StatusOr<Adapter> OpenCublasLt(cudaStream_t stream) { return OpenDouble(stream); }
absl::StatusOr<Adapter> OpenCudnn(cudaStream_t stream) { return OpenDouble(stream); }
absl::StatusOr<Adapter> OpenCusolver(cudaStream_t stream) { return OpenDouble(stream); }
absl::StatusOr<Adapter> OpenCub(cudaStream_t stream) { return OpenDouble(stream); }
absl::StatusOr<Adapter> OpenCufft(cudaStream_t stream) { return OpenDouble(stream); }

}  // namespace spool::internal::cuda
