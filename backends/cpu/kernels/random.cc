// Random draws. Element i of a draw comes from half i % 2 of the Philox block whose counter is (i / 2, the draw).
#include <spool/abstract/tensors/convert.h>
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/strided_reader.h>
#include <spool/ops/attributes.h>
#include <spool/ops/random/philox.h>

#include <cmath>

namespace spool::internal {
namespace {

// Fills the output with shape(64 random bits, the position), converted to its dtype.
template <class Shape>
absl::Status Draw(const CpuKernelCall& call, const Shape& shape) {
  using Value = decltype(shape(uint64_t{0}, 0));
  const auto* key = call.in<uint64_t>(0);
  const int64_t size = call.output().size();
  const DType dtype = call.output().dtype();
  call.device().ParallelFor((size + kTile - 1) / kTile, 20 * kTile, [&](int64_t begin, int64_t end) {
    Value values[kTile];
    for (int64_t first = begin * kTile; first < end * kTile; first += kTile) {
      const int64_t count = std::min(kTile, size - first);
      for (int64_t i = 0; i < count; i += 2) {
        const PhiloxBlock bits = Philox(key[0], {static_cast<uint64_t>(first + i) / 2, key[1]});
        values[i] = shape(bits.low, first + i);
        if (i + 1 < count) values[i + 1] = shape(bits.high, first + i + 1);
      }
      ConvertElements(DTypeOf<Value>(), values, dtype, call.out<char>() + first * SizeOf(dtype), count);
    }
  });
  return absl::OkStatus();
}

}  // namespace

absl::Status RandomUniformKernel(const CpuKernelCall& call) {
  // With no more bits than the dtype holds, nothing rounds up to 1.
  const int bits = SignificantBits(call.output().dtype());
  const double unit = std::ldexp(1.0, -bits);
  return Draw(call, [=](uint64_t random, int64_t) {
    return static_cast<double>(static_cast<int64_t>(random >> (64 - bits))) * unit;
  });
}

absl::Status RandomIntegerKernel(const CpuKernelCall& call) {
  const int64_t low = call.attr(attr::kLow);
  const int64_t high = call.attr(attr::kHigh);
  const int64_t* highs = call.num_inputs() > 1 ? call.in<int64_t>(1) : nullptr;
  return Draw(call, [=](uint64_t random, int64_t position) {
    return IntegerBetween(low, highs != nullptr ? highs[position] : high, random);
  });
}

}  // namespace spool::internal
