// Microbenchmarks: the cost of one op, of one op on a tape, and the speed of the matrix product.
#include <spool/spool.h>

#include <benchmark/benchmark.h>

#include "timing.h"

namespace spool::bench {
namespace {

void OneOp(benchmark::State& state) {
  Generator rng(0);
  const Tensor x = RandomNormal(8, rng);
  Time(state, [&] { return x + x; });
}
BENCHMARK(OneOp)->Name("op/add");

// Recording alone, with its share of starting and freeing the tape.
void TapedOp(benchmark::State& state) {
  constexpr int kOpsPerTape = 1000;
  Generator rng(0);
  const Tensor start = RandomNormal(8, rng);
  while (state.KeepRunningBatch(kOpsPerTape)) {
    Tape tape;
    TapeContext taping(&CurrentContext(), &tape, GradientRegistry::Default());
    const ContextScope recording(taping);
    const Tensor x = tape.Watch(start);
    for (int i = 0; i < kOpsPerTape; ++i) benchmark::DoNotOptimize(x + x);
  }
}
BENCHMARK(TapedOp)->Name("op/taped_add");

// [m, k] times [k, n]. In `transposed`, 1 stores the left matrix by columns, and 2 the right.
void Product(benchmark::State& state, DType dtype) {
  Generator rng(0);
  const int64_t m = state.range(0);
  const int64_t k = state.range(1);
  const int64_t n = state.range(2);
  const auto matrix = [&](int64_t rows, int64_t columns, int bit) {
    if ((state.range(3) & bit) == 0) return RandomNormal({rows, columns}, rng, {.dtype = dtype});
    return Transpose(RandomNormal({columns, rows}, rng, {.dtype = dtype}));
  };
  Time(state, MatMul, matrix(m, k, 1), matrix(k, n, 2));
  state.counters["flop/s"] = {static_cast<double>(2 * m * k * n), benchmark::Counter::kIsIterationInvariantRate};
}

void ProductShapes(benchmark::internal::Benchmark* entry) {
  entry->ArgNames({"m", "k", "n", "transposed"})->UseRealTime()->Unit(benchmark::kMicrosecond);
  for (const int64_t size : {16, 64, 255, 1024}) {
    for (int64_t transposed = 0; transposed < 4; ++transposed) entry->Args({size, size, size, transposed});
  }
}
BENCHMARK_CAPTURE(Product, f32, DType::kF32)->Name("matmul/f32")->Apply(ProductShapes);
BENCHMARK_CAPTURE(Product, f64, DType::kF64)->Name("matmul/f64")->Apply(ProductShapes);

}  // namespace
}  // namespace spool::bench
