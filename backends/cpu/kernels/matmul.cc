// MatMul, Linear and its gradient: turns them into matrix products, and shares a batch of those among threads.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/kernels/elementwise.h>
#include <spool/backends/cpu/kernels/gemm.h>
#include <spool/backends/cpu/kernels/half_gemm.h>
#include <spool/backends/cpu/kernels/matrices.h>
#include <spool/backends/cpu/strided_reader.h>
#include <spool/base/message.h>

#include <atomic>

namespace spool::internal {
namespace {

// In elements.
constexpr int64_t kTinyMatrix = 25;

template <class T>
MatrixView<T> LastTwoAxes(const StridedHandle& array) {
  if (array.dense()) return {static_cast<const T*>(array.data()), array.shape().back(), 1};
  const Dims strides = array.strides();
  return {static_cast<const T*>(array.data()), strides[strides.size() - 2], strides.back()};
}

// Runs `kernel` on copies in `dtype`, and converts its results.
absl::Status RunWidened(const CpuKernelCall& call, DType dtype, absl::Status (*kernel)(const CpuKernelCall&)) {
  TensorList wide;
  PooledVector<const StridedHandle*> arrays;
  for (int i = 0; i < call.num_inputs() + call.num_outputs(); ++i) {
    const bool read = i < call.num_inputs();
    const StridedHandle& array = read ? call.input(i) : call.output(i - call.num_inputs());
    wide.push_back(read ? call.device().Copy(array, dtype) : call.device().Allocate({dtype, array.shape()}));
    if (!wide.back().defined()) return OutOfMemory(array.spec());
    arrays.push_back(&ArrayOf(wide.back()));
  }
  const CpuKernelCall::Arrays all(arrays);
  SPOOL_RETURN_IF_ERROR(
      kernel({call.device(), call.def(), call.attrs(), all.first(call.num_inputs()), all.last(call.num_outputs())}));
  for (int i = 0; i < call.num_outputs(); ++i) call.device().CopyInto(*all[call.num_inputs() + i], call.output(i));
  return absl::OkStatus();
}

// Many tiny products are turned to lie side by side, one in each lane.
template <class T>
void MultiplyAcrossLanes(const CpuKernelCall& call, const Gemm<T>& p, int64_t batch) {
  constexpr int64_t kAtOnce = 64;
  const SimdKernels& simd = call.device().simd();
  const ElementwiseLoop multiply = simd.Elementwise(ops::kMul, DTypeOf<T>());
  const ElementwiseLoop multiply_and_add = simd.Summed(ops::kMul, DTypeOf<T>());
  call.device().ParallelFor(DivideUp(batch, kAtOnce), kAtOnce * p.m * p.n * (p.k + 2), [&](int64_t begin, int64_t end) {
    alignas(64) T operands[3][kTinyMatrix][kAtOnce];
    auto& [a, b, c] = operands;
    for (int64_t first = begin * kAtOnce; first < end * kAtOnce; first += kAtOnce) {
      const int64_t count = std::min(kAtOnce, batch - first);
      for (int side = 0; side < 2; ++side) {
        const int64_t size = p.k * (side == 0 ? p.m : p.n);
        const int64_t step = call.input(side).size() > size ? size : 0;
        CopyMatrix<T>(simd, size, count, {call.in<T>(side) + first * step, 1, step}, {operands[side][0], kAtOnce, 1});
      }
      for (int64_t i = 0; i < p.m; ++i) {
        for (int64_t j = 0; j < p.n; ++j) {
          for (int64_t s = 0; s < p.k; ++s) {
            const void* const terms[] = {a[i * p.a.row_stride + s * p.a.column_stride],
                                         b[s * p.b.row_stride + j * p.b.column_stride], c[i * p.n + j]};
            (s == 0 ? multiply : multiply_and_add)(count, c[i * p.n + j], terms);
          }
        }
      }
      CopyMatrix<T>(simd, count, p.m * p.n, {c[0], 1, kAtOnce}, {p.c + first * p.m * p.n, p.m * p.n, 1});
    }
  });
}

// Each operand must be one matrix or a whole batch, dense but for a transposition.
bool SuitsLanesOfProducts(const CpuKernelCall& call, int64_t batch) {
  const auto fits = [&](const StridedHandle* array) {
    const int rank = array->shape().size();
    const int64_t size = array->shape().From(rank - 2).Product();
    const Axes turned = Axes::Iota(rank - 2).Then({rank - 1, rank - 2});
    return size > 0 && size <= kTinyMatrix && (array->size() == size || array->size() == batch * size) &&
           (array->dense() || LiesIn(*array, turned));
  };
  return batch >= 32 && fits(&call.input(0)) && fits(&call.input(1)) && fits(&call.output());
}

// Short dot products that lie one after another are a map and a sum of each row.
template <class T>
void MultiplyAndSumRows(const CpuKernelCall& call, int64_t k) {
  const SimdKernels& simd = call.device().simd();
  call.device().ParallelFor(call.output().size(), k, [&](int64_t begin, int64_t end) {
    alignas(64) T products[kTile];
    double sums[kTile];
    for (int64_t first = begin; first < end; first += kTile / k) {
      const int64_t count = std::min(kTile / k, end - first);
      const void* const factors[] = {call.in<T>(0) + first * k, call.in<T>(1) + first * k};
      simd.Elementwise(ops::kMul, DTypeOf<T>())(count * k, products, factors);
      simd.Folding(Fold::kSum, DTypeOf<T>()).rows(products, count, k, sums);
      simd.Convert(DType::kF64, sums, DTypeOf<T>(), call.out<T>() + first, count);
    }
  });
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
    if (SuitsLanesOfProducts(call, batch)) {
      MultiplyAcrossLanes(call, first, batch);
      return absl::OkStatus();
    }
    const auto is_rows = [&](const StridedHandle* input) { return input->dense() && input->size() == batch * first.k; };
    if (first.m * first.n == 1 && first.k > 0 && first.k <= 128 && std::ranges::all_of(call.inputs(), is_rows)) {
      MultiplyAndSumRows<T>(call, first.k);
      return absl::OkStatus();
    }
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

// f64 multiplies far faster, and is exact if no sum can pass 2^53.
absl::Status MatMulOfWideIntegers(const CpuKernelCall& call) {
  auto bound = static_cast<double>(call.input(0).shape().back());
  for (const StridedHandle* input : call.inputs()) {
    const Tensor copy = input->dense() ? Tensor() : call.device().Copy(*input, DType::kI64);
    if (!input->dense() && !copy.defined()) return OutOfMemory(input->spec());
    uint64_t magnitudes = 0;
    for (const int64_t x :
         absl::MakeSpan(static_cast<const int64_t*>((input->dense() ? *input : ArrayOf(copy)).data()), input->size()))
      magnitudes |= x < 0 ? -x : x;
    bound *= static_cast<double>(magnitudes);
  }
  const bool worthwhile =
      std::min(call.output().shape().back(), call.input(0).shape()[call.input(0).shape().size() - 2]) >= 4;
  return bound < 0x1p53 && worthwhile ? RunWidened(call, DType::kF64, MatMul<double>) : MatMul<int64_t>(call);
}

bool HasHalves(const CpuKernelCall& call) {
  return std::ranges::any_of(call.inputs(), [](const StridedHandle* input) { return IsHalf(input->dtype()); });
}

AnyMatrix DenseRowsOf(const StridedHandle& array) { return {array.data(), array.dtype(), array.shape().back(), 1}; }

absl::Status MatMulOfHalves(const CpuKernelCall& call) {
  const Shape& shape = call.output().shape();
  const Matrices lefts(call.input(0), shape);
  const Matrices rights(call.input(1), shape);
  const int64_t cost = GemmCost(lefts.rows, rights.columns, lefts.columns);
  if (lefts.count > 1 && cost < 4096) return RunWidened(call, DType::kF32, MatMul<float>);
  const int tasks = call.device().TasksFor(lefts.count, cost);
  std::atomic<bool> has_room = true;
  call.device().Spread(tasks, lefts.count, [&](int, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const HalfGemm product{lefts.rows, rights.columns, lefts.columns,
                             lefts[i],   rights[i],      DenseRowsOf(call.output()).From(i * lefts.rows, 0)};
      if (!Multiply(call.device(), product, /*spreads=*/tasks == 1).ok()) has_room = false;
    }
  });
  return has_room ? absl::OkStatus() : OutOfMemory(call.output().spec());
}

absl::Status LinearOfHalves(const CpuKernelCall& call) {
  const Matrices x(call.input(0));
  const Matrices weight(call.input(1));
  const Tensor bias = call.num_inputs() == 3 ? call.device().Copy(call.input(2), DType::kF32) : Tensor();
  if (call.num_inputs() == 3 && !bias.defined()) return OutOfMemory(call.input(2).spec());
  return Multiply(call.device(),
                  {x.rows, weight.rows, x.columns, x[0], weight[0].Transposed(), DenseRowsOf(call.output()),
                   bias.defined() ? static_cast<const float*>(ArrayOf(bias).data()) : nullptr, ActivationOf(call)});
}

absl::Status LinearGradOfHalves(const CpuKernelCall& call) {
  const SimdKernels& simd = call.device().simd();
  const Matrices g(call.input(0));
  const Matrices x(call.input(1));
  const int64_t band = DivideUp(kTile * 4, g.columns);
  const Scratch<double> sums(call.device(), 1, g.columns);
  const Scratch<float> wide(call.device(), 1, band * g.columns);
  for (const absl::Status& status : {sums.status(), wide.status()}) SPOOL_RETURN_IF_ERROR(status);
  std::fill_n(sums[0], g.columns, 0.0);
  for (int64_t row = 0; row < g.rows; row += band) {
    const int64_t rows = std::min(band, g.rows - row);
    ConvertMatrix(simd, rows, g.columns, g[0].From(row, 0), {wide[0], DType::kF32, g.columns, 1});
    simd.Folding(Fold::kSum, DType::kF32).columns(wide[0], rows, g.columns, g.columns, sums[0]);
  }
  simd.Convert(DType::kF64, sums[0], call.output(1).dtype(), call.output(1).data(), g.columns);
  if (x.columns == 0) return absl::OkStatus();
  return Multiply(call.device(),
                  HalfGemm{g.columns, x.columns, g.rows, g[0].Transposed(), x[0], DenseRowsOf(call.output())});
}

}  // namespace

absl::Status MatMulKernel(const CpuKernelCall& call) {
  if (HasHalves(call)) return MatMulOfHalves(call);
  const DType dtype = call.output().dtype();
  if (IsFloating(dtype)) return WithFloatType(dtype, [&]<class T>(T) { return MatMul<T>(call); });
  return dtype == DType::kI64 ? MatMulOfWideIntegers(call) : RunWidened(call, DType::kI64, MatMulOfWideIntegers);
}

absl::Status LinearKernel(const CpuKernelCall& call) {
  if (HasHalves(call)) return LinearOfHalves(call);
  return WithFloatType(call.output().dtype(), [&]<class T>(T) { return Linear<T>(call); });
}

absl::Status LinearGradKernel(const CpuKernelCall& call) {
  if (HasHalves(call)) return LinearGradOfHalves(call);
  return WithFloatType(call.output().dtype(), [&]<class T>(T) { return LinearGrad<T>(call); });
}

}  // namespace spool::internal
