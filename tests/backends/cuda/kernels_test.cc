// The kernels against the CPU's, at sizes that take several warps, blocks and passes, which the cases are too small
// for.
#include "tests/backends/cuda/on_gpu.h"

namespace spool {
namespace {

TEST(CudaKernelsTest, ElementwiseTakesTailsStridesBroadcastsAndUnalignedViews) {
  for (const DType dtype : kFloatingDTypes) {
    EXPECT_TRUE(AgreesWithCpu(
        [&] {
          const Tensor x = Sample({37, 61}, 1, -3, 3, dtype);
          const Tensor flat = Flatten(x);
          return List{Tanh(x), Scattered(x) * Sample(61, 2, -1, 1, dtype), Where(x > 0.3, x, 0.1),
                      Slice(flat, 0, 1, 2001) + Slice(flat, 0, 2, 2002), Flip(x, {0, 1}) / 3};
        },
        Rounding(dtype)))
        << dtype;
  }
}

TEST(CudaKernelsTest, CastsBetweenEveryPairOfDTypes) {
  for (int pair = 0; pair < int{std::size(kRealDTypes)} * int{std::size(kRealDTypes)}; ++pair) {
    EXPECT_TRUE(AgreesWithCpu(
        [&] {
          const Tensor x = F64({0, -0.5, 1.75, -3, 200, 70'000, -3e10, 1e30, kInf, kNan});
          return List{Cast(Cast(x, static_cast<DType>(pair / int{std::size(kRealDTypes)})),
                           static_cast<DType>(pair % int{std::size(kRealDTypes)}))};
        },
        0))
        << pair;
  }
}

TEST(CudaKernelsTest, ReducesLongAxesInSeveralPasses) {
  EXPECT_TRUE(AgreesWithCpu([] {
    const Tensor x = Sample({5, 4201, 3}, 1);
    const Tensor ties = Integers({3, 5000}, 2, 50);
    return List{Sum(x),
                Sum(x, 1),
                Mean(x, {0, 2}),
                Max(x, {1, 2}),
                Min(Scattered(x), 1),
                ArgMax(ties, 1),
                ArgMin(Transpose(ties), 0),
                Sum(ties, 1),
                ArgMax(Where(x > 0.999, kNan, x), 1)};
  }));
}

TEST(CudaKernelsTest, ScansLongAxes) {
  EXPECT_TRUE(AgreesWithCpu(
      [] {
        const Tensor x = Sample({2, 4500, 3}, 1);
        List results = WithGradients([](const List& v) { return CumSum(v[0], 1); }, {x});
        results.insert(results.end(), {LogCumSumExp(x, 1), CumProd(1 + x / 64, 1), CumSum(Integers(300, 2, 9), 0)});
        return results;
      },
      1e-10));
}

TEST(CudaKernelsTest, SortsStablyWithNanLast) {
  EXPECT_TRUE(AgreesWithCpu(
      [] {
        const Tensor x = Floor(Sample({3, 333, 2}, 1, 0, 20));
        const Tensor keys = Where(x == 7, kNan, x);
        return List{ArgSort(keys, {.axis = 1}), ArgSort(keys, {.axis = 1, .descending = true}),
                    TopK(Select(x, 2, 0), 40).indices};
      },
      0));
}

TEST(CudaKernelsTest, ScattersRepeatedIndicesInTheSameOrderAsTheCpu) {
  EXPECT_TRUE(AgreesWithCpu(
      [] {
        const Tensor table = Sample({11, 6}, 1, -1, 1, DType::kF32);
        List results = WithGradients([](const List& v) { return Take(v[0], Integers(500, 2, 22) - 11); }, {table});
        results.push_back(WithGradients(
            [](const List& v) {
              return TakeAlongAxis(v[0], Integers({90, 6}, 3, 11), 0);
            },
            {table})[0]);
        return results;
      },
      0));
}

TEST(CudaKernelsTest, DrawsWhatTheCpuDraws) {
  EXPECT_TRUE(AgreesWithCpu(
      [] {
        Generator rng(7);
        List draws = {RandomInteger(1001, -5, 1000, rng), RandomPermutation(100, rng)};
        for (const DType dtype : kFloatingDTypes) draws.push_back(RandomUniform({3, 333}, rng, {.dtype = dtype}));
        return draws;
      },
      0));
}

TEST(CudaKernelsTest, DrawsTheNormalsOfTheCpuButForRounding) {
  for (const DType dtype : kFloatingDTypes) {
    EXPECT_TRUE(AgreesWithCpu(
        [&] {
          Generator rng(7);
          return List{RandomNormal({3, 333}, rng, {.dtype = dtype}),
                      RandomNormal(5, rng, {.mean = 2, .stddev = 3, .dtype = dtype})};
        },
        Rounding(dtype)))
        << dtype;
  }
}

TEST(CudaKernelsTest, ActivationsOfHalvesHaveTheGradientsOfTheCpu) {
  for (const DType dtype : {DType::kF16, DType::kBF16}) {
    const auto f = [](const List& v) {
      return Concat({Tanh(v[0]), Sigmoid(v[1]), Gelu(v[2]), Gelu(v[3], {.approximate = true})});
    };
    EXPECT_TRUE(AgreesWithCpu(
        [&] {
          return WithGradients(f, List(4, Transpose(Sample({5, 19}, 1, -4, 4, dtype))));
        },
        Rounding(dtype)))
        << dtype;
  }
}

TEST(CudaKernelsTest, MultipliesViewsAndBroadcastBatches) {
  for (const DType dtype : kFloatingDTypes) {
    EXPECT_TRUE(AgreesWithCpu(
        [&] {
          const Tensor a = Sample({2, 3, 5, 7}, 1, -1, 1, dtype);
          const Tensor b = Sample({3, 4, 7}, 2, -1, 1, dtype);
          const Tensor w = Select(b, 0, 1);
          List results = WithGradients([](const List& v) { return Linear(v[0], v[1], v[2]); }, {a, w, Select(w, 1, 2)});
          results.insert(results.end(), {MatMul(a, Transpose(b)), MatMul(Scattered(a), Transpose(w)),
                                         MatMul(Flip(b, 0), Transpose(Slice(b, 1, 0, 1)))});
          return results;
        },
        Rounding(dtype)))
        << dtype;
  }
  EXPECT_TRUE(AgreesWithCpu([] { return List{MatMul(Integers({2, 9, 40}, 1, 99), Integers({40, 17}, 2, 99))}; }, 0));
}

TEST(CudaKernelsTest, ConvolvesAndPoolsWithGradients) {
  for (const DType dtype : kFloatingDTypes) {
    EXPECT_TRUE(AgreesWithCpu(
        [&] {
          const auto convolve = [](const List& v) {
            return Conv(v[0], v[1], {.stride = {2, 1}, .padding = {1, 2}, .dilation = {1, 2}, .groups = 2});
          };
          return WithGradients(convolve,
                               {Sample({3, 4, 9, 8}, 1, -1, 1, dtype), Sample({6, 2, 3, 2}, 2, -1, 1, dtype)});
        },
        Rounding(dtype)))
        << dtype;
  }
  EXPECT_TRUE(AgreesWithCpu([] {
    return WithGradients(
        [](const List& v) {
          return MaxPool(v[0], {.kernel_size = 3, .stride = 2, .padding = 1}) *
                 AvgPool(v[0], {.kernel_size = 3, .stride = 2, .padding = 1});
        },
        {Sample({2, 3, 17, 12}, 1)});
  }));
}

TEST(CudaKernelsTest, ConvolvesAFewExamplesAtATime) {
  EXPECT_TRUE(AgreesWithCpu(
      [] {
        return WithGradients([](const List& v) { return Conv(v[0], v[1]); },
                             {Sample({5, 1, 124, 124}, 1), Sample({2, 1, 28, 28}, 2)});
      },
      1e-11));
}

TEST(CudaKernelsTest, FusedRowsSpanSeveralWarps) {
  for (const DType dtype : kFloatingDTypes) {
    const auto agrees = [&](const std::function<Tensor(const List&)>& f) {
      return AgreesWithCpu(
          [&] {
            return WithGradients(
                f, {Sample({3, 1100}, 1, -4, 4, dtype), Sample(1100, 2, -1, 1, dtype), Sample(1100, 3, -1, 1, dtype)});
          },
          Rounding(dtype));
    };
    EXPECT_TRUE(agrees([](const List& v) { return Softmax(v[0]); })) << dtype;
    EXPECT_TRUE(agrees([](const List& v) { return LogSoftmax(v[0]); })) << dtype;
    EXPECT_TRUE(agrees([](const List& v) { return LayerNorm(v[0], v[1], v[2]); })) << dtype;
    EXPECT_TRUE(agrees([](const List& v) { return CrossEntropy(v[0], Integers(3, 4, 1100)); })) << dtype;
  }
}

TEST(CudaKernelsTest, AttendsInGroupsUnderMasks) {
  for (const DType dtype : kFloatingDTypes) {
    EXPECT_TRUE(AgreesWithCpu(
        [&] {
          const auto attend = [](const List& v) {
            return Attention(v[0], v[1], v[2],
                             {.mask = Sample({9, 150}, 4) > -0.5, .causal = true, .align_last = true});
          };
          return WithGradients(attend, {Sample({2, 4, 9, 8}, 1, -1, 1, dtype), Sample({2, 2, 150, 8}, 2, -1, 1, dtype),
                                        Sample({2, 2, 150, 5}, 3, -1, 1, dtype)});
        },
        Rounding(dtype)))
        << dtype;
  }
}

TEST(CudaKernelsTest, AttendsInBlocksOfQueries) {
  EXPECT_TRUE(AgreesWithCpu([] {
    return WithGradients([](const List& v) { return Attention(v[0], v[1], v[2], {.causal = true}); },
                         {Sample({1, 4100, 2}, 1), Sample({1, 4100, 2}, 2), Sample({1, 4100, 1}, 3)});
  }));
}

TEST(CudaKernelsTest, AdamUpdatesManyParametersOfEachDType) {
  for (const DType dtype : kFloatingDTypes) {
    EXPECT_TRUE(AgreesWithCpu(
        [&] {
          std::vector<Variable> parameters;
          List gradients;
          for (int i = 0; i < 70; ++i) {
            parameters.emplace_back(Sample({i, 5}, i, -1, 1, dtype));
            gradients.push_back(Transpose(Sample({5, i}, 100 + i, -1, 1, dtype)));
          }
          nn::Adam adam(parameters, {.learning_rate = 0.1, .weight_decay = 0.01});
          for (int step = 0; step < 2; ++step) EXPECT_TRUE(Succeeds(adam.Step(gradients)));
          return List(parameters.begin(), parameters.end());
        },
        Rounding(dtype)))
        << dtype;
  }
}

}  // namespace
}  // namespace spool
