// The Fourier transforms against their definition, and complex tensors in files.
#include <complex>
#include <numbers>

#include "tests/expect.h"

namespace spool {
namespace {

// Entries `at` of the transform of each row.
Tensor ByDefinition(const Tensor& rows, const Tensor& at) {
  const int64_t n = rows.dim(1);
  const Tensor turns = Cast(Remainder(Unsqueeze(Arange(n), 1) * at, n), DType::kF64) / n;
  return MatMul(Cast(rows, DType::kC128), Polar(Scalar(1.0), -2 * std::numbers::pi * turns));
}

void ExpectTransformsOf(int64_t lines, int64_t n, DType dtype) {
  SCOPED_TRACE(testing::Message() << lines << " lines of " << n << " in " << dtype);
  const double tolerance = dtype == DType::kF32 ? 2e-6 : 1e-14;
  const Tensor z = ViewAsComplex(Sample({lines, n, 2}, 0, -1, 1, dtype));
  const Tensor at = n < 40 ? Arange(n) : Concat({Arange(3), Sample(9, 1, 0, static_cast<double>(n), DType::kI64)});
  const double root = std::sqrt(n);
  const Tensor spectrum = Fft(z);
  EXPECT_TRUE(Matches(Cast(Take(spectrum, at, 1), DType::kC128) / root, ByDefinition(z, at) / root, tolerance));
  EXPECT_LT(Max(Abs(Ifft(spectrum) - z)).Item<double>().value(), tolerance);
  const Tensor x = RealPart(z);
  EXPECT_LT(Max(Abs(Rfft(x) - Slice(Fft(x), 1, 0, n / 2 + 1))).Item<double>().value(), tolerance * root);
  EXPECT_LT(Max(Abs(Irfft(Rfft(x), {.lengths = n}) - x)).Item<double>().value(), tolerance);
}

TEST(FftTest, MatchesItsDefinitionAtEveryKindOfLengthOnEveryInstructionSet) {
  using enum InstructionSet;
  for (const InstructionSet widest : {kBaseline, kSse4, kAvx2, kAvx512}) {
    CpuContext cpu({.threads = 2, .widest = widest});
    const ContextScope scope(cpu);
    for (const int64_t n : {1, 2, 3, 4, 6, 16, 18, 35, 61, 67, 122, 134, 256, 400, 2 * 1031, 61 * 61}) {
      for (const DType dtype : {DType::kF32, DType::kF64}) ExpectTransformsOf(1, n, dtype);
      ExpectTransformsOf(n < 1000 ? 19 : 9, n, n % 4 == 2 ? DType::kF64 : DType::kF32);
    }
  }
  ExpectTransformsOf(1, 1 << 14, DType::kF32);
}

TEST(FftTest, ALineKeepsItsNanToItself) {
  for (const int64_t n : {9, 64, 67}) {
    const Tensor x = Sample({16, n});
    const Tensor spoiled = Rfft(UpdateSlice(x, {{0, 1}}, Scalar(kNan)));
    EXPECT_TRUE(Matches(Slice(spoiled, 0, 1, 16), Slice(Rfft(x), 0, 1, 16)));
  }
}

TEST(FftTest, RefusesWhatItCannotTransform) {
  EXPECT_TRUE(FailsWith(Fft(Scalar(1.0)), "Fft: needs at least one axis"));
  EXPECT_TRUE(FailsWith(Fft(Zeros(0)), "cannot transform f32[0]"));
  EXPECT_TRUE(FailsWith(Rfft(Zeros(4, DType::kC64)), "Rfft: needs a real tensor"));
  EXPECT_TRUE(FailsWith(Irfft(Zeros(1, DType::kC64)), "as [0] points"));
  EXPECT_TRUE(FailsWith(Fft(Zeros({2, 2}), {.lengths = {2, 2}}), "do not fit the axes"));
  EXPECT_EQ(Rfft(Zeros({0, 4}, DType::kBF16)).spec(), (TensorSpec{DType::kC64, {0, 3}}));
  EXPECT_TRUE(FailsWith(Stft(Zeros(3), 8, {.center = false}), "Stft: f32[3] is shorter than a frame"));
  EXPECT_TRUE(FailsWith(Istft(Zeros({5, 3}, DType::kC64), 8, {.window = HannWindow(8), .center = false}),
                        "Istft: the windows do not cover every sample"));
}

TEST(FftTest, IstftUndoesStft) {
  const Tensor x = Sample({2, 1, 1000});
  const StftOptions options{.hop = 160, .window = HannWindow(400, {.dtype = DType::kF64}), .length = 1000};
  EXPECT_TRUE(Matches(Istft(Stft(x, 400, options), 400, options), x, 1e-13));
}

TEST(FftTest, NativeCodeTakesEveryKindOfLength) {
  const auto f = [](const Tensor& x) {
    return Concat({Abs(Rfft(x)), Irfft(Rfft(x, {.lengths = 67}), {.lengths = 34}), ImagPart(Ifft(x * x))}, 1);
  };
  const Tensor x = Sample({2, 48});
  EXPECT_TRUE(Matches(Compile(f, {.native = true})(x), f(x), 1e-12));
}

TEST(FftTest, AGraphFileKeepsComplexValues) {
  const Tensor filter = ViewAsComplex(Sample({3, 2}));
  const auto f = [&](const Tensor& z) { return Ifft(Fft(z) * filter); };
  const std::string path = TemporaryPath("filter.graph");
  ASSERT_TRUE(Succeeds(SaveGraph(TraceGraph(f, filter).value(), path)));
  Tensor result;
  MakeFunction("filter", LoadGraph(path).value()).value()->Call({Conj(filter)}, {&result, 1});
  EXPECT_TRUE(Matches(result, f(Conj(filter)), 1e-15));
}

TEST(FftTest, ASparseJacobianSeesThroughComplexValues) {
  const auto f = [](const Tensor& x) { return Abs(Square(ViewAsComplex(Reshape(x, {3, 2})))); };
  const SparseMatrix j = SparseJacobian(f)(Arange(6, DType::kF64));
  EXPECT_TRUE(Holds(j.values, 6, {0, 2, 4, 6, 8, 10}, 1e-14));
}

}  // namespace
}  // namespace spool
