// Random draws. Element i of a draw comes from half i % 2 of the Philox block whose counter is (i / 2, the draw).
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/strided_reader.h>
#include <spool/ops/attributes.h>
#include <spool/ops/random/philox.h>

#include <cmath>

namespace spool::internal {
namespace {

// Calls shape(64 random bits for each element, the position of the first, their number) for each tile of the output.
absl::Status Draw(const CpuKernelCall& call, absl::FunctionRef<void(const uint64_t*, int64_t, int64_t)> shape) {
  const auto* key = call.in<uint64_t>(0);
  const int64_t size = call.output().size();
  call.device().ParallelFor((size + kTile - 1) / kTile, 8 * kTile, [&](int64_t begin, int64_t end) {
    alignas(64) uint64_t bits[kTile + 48];
    for (int64_t first = begin * kTile; first < end * kTile; first += kTile) {
      const int64_t count = std::min(kTile, size - first);
      call.device().simd().philox(key[0], first / 2, key[1], (count + 1) / 2, bits);
      shape(bits, first, count);
    }
  });
  return absl::OkStatus();
}

}  // namespace

// With no more bits than the dtype holds, nothing rounds up to 1.
absl::Status RandomUniformKernel(const CpuKernelCall& call) {
  const SimdKernels& simd = call.device().simd();
  const DType dtype = call.output().dtype();
  return Draw(call, [&](const uint64_t* bits, int64_t first, int64_t count) {
    if (dtype == DType::kF32) return simd.unit_floats(bits, count, call.out<float>() + first);
    if (dtype == DType::kF64) return simd.unit_doubles(bits, count, call.out<double>() + first);
    float fractions[kTile];
    const int kept = SignificantBits(dtype);
    for (int64_t i = 0; i < count; ++i) fractions[i] = std::ldexp(static_cast<float>(bits[i] >> (64 - kept)), -kept);
    simd.Convert(DType::kF32, fractions, dtype, call.out<uint16_t>() + first, count);
  });
}

absl::Status RandomIntegerKernel(const CpuKernelCall& call) {
  const int64_t low = call.attr(attr::kLow);
  const int64_t high = call.attr(attr::kHigh);
  const int64_t* highs = call.num_inputs() > 1 ? call.in<int64_t>(1) : nullptr;
  return Draw(call, [&](const uint64_t* bits, int64_t first, int64_t count) {
    int64_t* const out = call.out<int64_t>() + first;
    for (int64_t i = 0; i < count; ++i)
      out[i] = IntegerBetween(low, highs != nullptr ? highs[first + i] : high, bits[i]);
  });
}

}  // namespace spool::internal
