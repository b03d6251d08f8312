// For a few rows, the weights are widened in registers as they stream past. For more, a block at a time in the cache.
#include <spool/backends/cpu/kernel.h>
#include <spool/backends/cpu/kernels/gemm.h>
#include <spool/backends/cpu/simd/quantized_kernels.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>
#include <spool/ops/linalg/quantized_product.h>

namespace spool::internal {
namespace {

absl::Status MultiplyQuantized(const CpuKernelCall& call) {
  constexpr int64_t kStreamedRows = 6;
  constexpr int64_t kCachedWeights = 256 << 10;
  const CpuDevice& device = call.device();
  const int64_t rows = call.input(0).shape()[0];
  const int64_t outputs = call.input(1).shape()[0];
  const int64_t inputs = call.input(1).shape()[1];
  const int64_t groups = call.input(2).shape()[1];
  const QuantizedRows weights{call.in<int8_t>(1),       call.in<float>(2), outputs, inputs, groups,
                              GroupSize(inputs, groups)};
  const bool transposed = call.attr(attr::kTransposed);
  const auto* const x = call.in<float>(0);
  auto* const y = call.out<float>();
  QuantizedKernels loops;
  AddQuantizedLoops(device.simd().set, loops);

  if (outputs == 0 || inputs == 0) {
    std::fill_n(y, call.output().size(), 0.0F);
    return absl::OkStatus();
  }
  if (!transposed && rows <= kStreamedRows) {
    call.ParallelFor(outputs, GemmCost(rows + 2, 1, inputs), [&](int64_t begin, int64_t end) {
      for (int64_t first = begin, step = RoundedUp(DivideUp(kCachedWeights, inputs), 4); first < end; first += step) {
        const QuantizedRows band = weights.Part(first, std::min(step, end - first));
        for (int64_t row = 0; row < rows; ++row) loops.dot(band, x + row * inputs, y + row * outputs + first);
      }
    });
    return absl::OkStatus();
  }

  const int64_t height = std::min(outputs, kGemmBlockDepth);
  const Scratch<float> wide(device, 1, height * inputs);
  SPOOL_RETURN_IF_ERROR(wide.status());
  for (int64_t first = 0; first < outputs; first += height) {
    const QuantizedRows block = weights.Part(first, std::min(height, outputs - first));
    call.ParallelFor(block.rows, inputs, [&](int64_t begin, int64_t end) {
      loops.widen(block.Part(begin, end - begin), wide[0] + begin * inputs);
    });
    const MatrixView<float> b{wide[0], inputs, 1};
    SPOOL_RETURN_IF_ERROR(Multiply(
        device, transposed
                    ? Gemm<float>{rows, inputs, block.rows, {x + first, outputs, 1}, b, y, inputs, nullptr, first > 0}
                    : Gemm<float>{rows, block.rows, inputs, {x, inputs, 1}, b.Transposed(), y + first, outputs}));
  }
  return absl::OkStatus();
}

}  // namespace

constinit const CpuKernel kQuantizedProductKernel{.run = MultiplyQuantized};

}  // namespace spool::internal
