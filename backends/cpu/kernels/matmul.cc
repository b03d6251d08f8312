// MatMul, Linear and its gradient: turns them into matrix products, and shares a batch of those among threads.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/kernels/elementwise.h>
#include <spool/backends/cpu/kernels/gemm.h>
#include <spool/backends/cpu/kernels/matrices.h>
#include <spool/backends/cpu/strided_reader.h>
#include <spool/base/message.h>

namespace spool::internal {
namespace {

template <class T>
MatrixView<T> LastTwoAxes(const StridedHandle& array) {
  const Dims strides = array.strides();
  return {static_cast<const T*>(array.data()), strides[strides.size() - 2], strides.back()};
}

template <class T>
void MultiplyOne(const CpuDevice& device, const Gemm<T>& p, T* scratch) {
  if constexpr (std::is_floating_point_v<T>) {
    Multiply(device.simd().of<T>(), p, scratch);
  } else {
    for (int64_t row = 0; row < p.m; ++row) {
      T* out = p.c + row * p.c_stride;
      std::fill_n(out, p.n, T{0});
      for (int64_t i = 0; i < p.k; ++i) {
        for (int64_t column = 0; column < p.n; ++column) out[column] += *p.a.At(row, i) * *p.b.At(i, column);
      }
    }
  }
}

template <class T>
absl::Status MatMul(const CpuKernelCall& call) {
  const CpuDevice& device = call.device();
  const Shape& shape = call.output().shape();
  const Gemm<T> first{.m = shape[shape.size() - 2],
                      .n = shape.back(),
                      .k = call.input(0).shape().back(),
                      .a = LastTwoAxes<T>(call.input(0)),
                      .b = LastTwoAxes<T>(call.input(1)),
                      .c = call.out<T>(),
                      .c_stride = shape.back()};
  const int64_t batch = call.output().size() / (first.m * first.n);
  int64_t scratch_size = 0;
  if constexpr (std::is_floating_point_v<T>) {
    if (batch == 1) return Multiply(device, first);
    scratch_size = GemmScratchSize<T>(first.m, first.n, first.k);
  }

  const Matrices lefts(call.input(0), shape);
  const Matrices rights(call.input(1), shape);
  const int tasks = device.TasksFor(batch, GemmCost(first.m, first.n, first.k));
  const Scratch<T> scratch(device, tasks, scratch_size);
  SPOOL_RETURN_IF_ERROR(scratch.status());
  device.Spread(tasks, batch, [&](int task, int64_t begin, int64_t end) {
    Gemm<T> one = first;
    for (int64_t i = begin; i < end; ++i) {
      one.a = lefts.At<T>(i);
      one.b = rights.At<T>(i);
      one.c = first.c + i * first.m * first.n;
      MultiplyOne(device, one, scratch[task]);
    }
  });
  return absl::OkStatus();
}

template <class T>
absl::Status Linear(const CpuKernelCall& call) {
  const Shape& shape = call.output().shape();
  Gemm<T> product{.m = shape[0],
                  .n = shape[1],
                  .k = call.input(0).shape()[1],
                  .a = LastTwoAxes<T>(call.input(0)),
                  .b = LastTwoAxes<T>(call.input(1)).Transposed(),
                  .c = call.out<T>(),
                  .c_stride = shape[1],
                  .activation = ActivationOf(call)};
  Tensor dense_bias;
  if (call.num_inputs() == 3) {
    const StridedHandle& bias = call.input(2);
    if (!bias.dense()) dense_bias = call.device().Copy(bias, bias.dtype());
    if (!bias.dense() && !dense_bias.defined()) return OutOfMemory(bias.spec());
    product.bias = static_cast<const T*>(bias.dense() ? bias.data() : ArrayOf(dense_bias).data());
  }
  return Multiply(call.device(), product);
}

template <class T>
absl::Status LinearGrad(const CpuKernelCall& call) {
  const CpuDevice& device = call.device();
  const int64_t rows = call.input(0).shape()[0];
  const int64_t outputs = call.output(1).size();
  const int64_t inputs = call.input(1).shape()[1];
  const MatrixView<T> g = LastTwoAxes<T>(call.input(0));
  const Scratch<double> sums(device, 1, outputs);
  SPOOL_RETURN_IF_ERROR(sums.status());
  std::fill_n(sums[0], outputs, 0.0);
  if (call.input(0).dense()) {
    device.simd().Folding(Fold::kSum, DTypeOf<T>()).columns(g.data, rows, outputs, outputs, sums[0]);
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < outputs; ++column) sums[0][column] += *g.At(row, column);
    }
  }
  std::copy_n(sums[0], outputs, call.out<T>(1));
  if (inputs == 0) return absl::OkStatus();
  return Multiply<T>(device, {.m = outputs,
                              .n = inputs,
                              .k = rows,
                              .a = g.Transposed(),
                              .b = LastTwoAxes<T>(call.input(1)),
                              .c = call.out<T>(),
                              .c_stride = inputs});
}

}  // namespace

absl::Status MatMulKernel(const CpuKernelCall& call) {
  return WithTypeAmong<IsNumeric>(call.output().dtype(), [&]<class T>(T) { return MatMul<T>(call); });
}

absl::Status LinearKernel(const CpuKernelCall& call) {
  return WithFloatType(call.output().dtype(), [&]<class T>(T) { return Linear<T>(call); });
}

absl::Status LinearGradKernel(const CpuKernelCall& call) {
  return WithFloatType(call.output().dtype(), [&]<class T>(T) { return LinearGrad<T>(call); });
}

}  // namespace spool::internal
