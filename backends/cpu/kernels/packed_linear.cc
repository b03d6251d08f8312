#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/kernels/gemm.h>
#include <spool/backends/cpu/kernels/packed_linear.h>
#include <spool/ops/attributes.h>

#include <algorithm>

namespace spool::internal {
namespace {

// The bias comes first, and then the weight: in panels, or with a dense row for each output if there are few.
bool HasFewOutputs(int64_t n, int64_t panel_columns) { return n <= std::min<int64_t>(panel_columns / 4, 8); }

template <class T>
void PackLinear(const CpuKernelCall& call) {
  const FloatKernels<T>& simd = call.device().simd().of<T>();
  const Shape& shape = call.input(0).shape();
  const int64_t axis = call.attr(attr::kAxis);
  const int64_t n = shape[axis];
  const int64_t k = shape[1 - axis];
  const MatrixView<T> weight = axis == 0 ? MatrixView<T>{call.in<T>(0), 1, k} : MatrixView<T>{call.in<T>(0), n, 1};
  T* const bias = call.out<T>();
  T* const packed = bias + RoundedUp(n, kWidestPanel);
  // Adding -0 changes nothing.
  std::fill_n(bias, call.output().size(), -T{0});
  if (call.num_inputs() == 2) std::copy_n(call.in<T>(1), n, bias);
  if (!HasFewOutputs(n, simd.panel_columns)) return Panels<T>{packed, k, n}.Pack(simd, weight, 0, k);
  for (int64_t i = 0; i < n * k; ++i) packed[i] = *weight.At(i % k, i / k);
}

template <class T>
absl::Status PackedLinear(const CpuKernelCall& call) {
  const FloatKernels<T>& simd = call.device().simd().of<T>();
  const int64_t m = call.output().shape()[0];
  const int64_t n = call.output().shape()[1];
  const int64_t k = call.input(0).shape()[1];
  const T* const bias = call.in<T>(1);
  T* const packed = const_cast<T*>(bias) + RoundedUp(n, kWidestPanel);
  const int64_t id = call.attr(attr::kMode);
  const ElementwiseLoop activation =
      id != 0 ? call.device().simd().Elementwise(*ops::All()[id], DTypeOf<T>()) : nullptr;
  if (HasFewOutputs(n, simd.panel_columns)) {
    for (int64_t row = 0; row < m; ++row) std::copy_n(bias, n, call.out<T>() + row * n);
    simd.multiply_dots({m, n, k, call.in<T>(0), k, packed, k, call.out<T>(), n, 1, /*accumulate=*/true});
    ActivateRows(activation, call.out<T>(), m, n, n);
    return absl::OkStatus();
  }
  const auto multiply = [&](int64_t begin, int64_t end) {
    const int64_t first = begin * kWidestPanel;
    const Panels<T> panels{packed + first * k, k, std::min(end * kWidestPanel, n) - first};
    T* const y = call.out<T>() + first;
    if (m == 1) {
      simd.multiply_row(panels.n, k, call.in<T>(0), panels.data, bias + first, y);
    } else {
      panels.Multiply(simd, {.m = m, .a = call.in<T>(0), .a_stride = k, .c = y, .c_stride = n, .bias = bias + first});
    }
    ActivateRows(activation, y, m, panels.n, n);
  };
  call.device().ParallelFor(DivideUp(n, kWidestPanel), GemmCost(m + 4, kWidestPanel, k), multiply);
  return absl::OkStatus();
}

absl::Status PackLinearKernel(const CpuKernelCall& call) {
  WithFloatType(call.output().dtype(), [&]<class T>(T) { PackLinear<T>(call); });
  return absl::OkStatus();
}

absl::Status PackedLinearKernel(const CpuKernelCall& call) {
  return WithFloatType(call.output().dtype(), [&]<class T>(T) { return PackedLinear<T>(call); });
}

constexpr CpuKernel kPackLinearKernel{.run = PackLinearKernel};
constexpr CpuKernel kPackedLinearKernel{.run = PackedLinearKernel};

}  // namespace

constinit const OpDef kPackLinear{.name = "Linear", .cpu_kernel = &kPackLinearKernel};
constinit const OpDef kPackedLinear{.name = "Linear", .cpu_kernel = &kPackedLinearKernel};

int64_t SizeOfPackedLinear(int64_t m, int64_t n, int64_t k, int64_t panel_columns) {
  // Beside more rows, packing takes next to no time. A long sum into a few vectors would wait for each of its terms.
  constexpr int64_t kManyRows = 128;
  const bool few = HasFewOutputs(n, panel_columns);
  if (m > kManyRows || k == 0 || (few && (m > 4 || k > 2048)) || (!few && n < panel_columns && k > 64)) return 0;
  return RoundedUp(n, kWidestPanel) + k * (few ? n : RoundedUp(n, panel_columns));
}

}  // namespace spool::internal
