#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "tests/backends/cpu/instruction_sets.h"
#include "tests/expect.h"

namespace spool {
namespace {

SPOOL_ON_EACH_INSTRUCTION_SET(SimdMathTest);

struct Elementary {
  const char* name;
  Tensor (*function)(Operand);
  long double (*exact)(long double);
  // The slopes are products of several rounded factors.
  int most_ulp = 4;
};

constexpr Elementary kFunctions[] = {
    {"Exp", Exp, expl},
    {"Expm1", Expm1, expm1l},
    {"Log", Log, logl},
    {"Log1p", Log1p, log1pl},
    {"Sin", Sin, sinl},
    {"Cos", Cos, cosl},
    {"Tanh", Tanh, tanhl},
    {"Sqrt", Sqrt, sqrtl},
    {"Erfc", Erfc, erfcl},
    {"Rsqrt", Rsqrt, [](long double x) { return 1 / sqrtl(x); }},
    {"TanhSlope", [](Operand x) { return OpCall(ops::kTanhSlope, x.tensor()).Run(); },
     [](long double x) { return powl(coshl(x), -2); }, 8},
    {"SigmoidSlope", [](Operand x) { return OpCall(ops::kSigmoidSlope, x.tensor()).Run(); },
     [](long double x) { return powl(2 * coshl(x / 2), -2); }, 8},
    {"Sigmoid", Sigmoid, [](long double x) { return 1 / (1 + expl(-x)); }},
};

// Special values, every exponent, the ranges that results change in, and the zeros of the sine and cosine.
template <class T, class Bits>
std::vector<T> Arguments() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values;
  for (const T special : {T{0}, T{1}, Limits::infinity(), Limits::quiet_NaN(), Limits::denorm_min(), Limits::max()}) {
    values.insert(values.end(), {special, -special});
  }
  std::mt19937_64 engine(0);
  for (int i = 0; i < 10'000; ++i) {
    values.push_back(std::bit_cast<T>(static_cast<Bits>(engine())));
    for (const double range : {2, 20, 110, 750}) {
      values.push_back(static_cast<T>(range * (std::ldexp(engine(), -63) - 1)));
    }
    values.push_back(static_cast<T>(i * 7 * std::numbers::pi / 2));
  }
  return values;
}

template <class T, class Bits>
void ExpectWithinItsBound() {
  using Limits = std::numeric_limits<T>;
  const std::vector<T> arguments = Arguments<T, Bits>();
  for (const Elementary& entry : kFunctions) {
    const std::vector<T> results = entry.function(Constant(arguments)).template ToVector<T>().value();
    for (size_t i = 0; i < arguments.size(); ++i) {
      const long double exact = entry.exact(arguments[i]);
      const auto rounded = static_cast<T>(exact);
      const T got = results[i];
      const long double ulp =
          std::max<long double>(std::ldexp(Limits::epsilon(), std::ilogb(rounded)), Limits::denorm_min());
      const bool right = std::isnan(rounded)   ? std::isnan(got)
                         : std::isinf(rounded) ? got == rounded
                                               : std::abs(got - exact) <= entry.most_ulp * ulp &&
                                                     std::signbit(got) == std::signbit(rounded);
      ASSERT_TRUE(right) << entry.name << "(" << std::hexfloat << arguments[i] << ") is " << got << ", not " << rounded;
    }
  }
}

TEST_P(SimdMathTest, F32IsWithinItsBound) { ExpectWithinItsBound<float, uint32_t>(); }

TEST_P(SimdMathTest, F64IsWithinItsBound) { ExpectWithinItsBound<double, uint64_t>(); }

TEST_P(SimdMathTest, AnElementGivesTheSameBitsWhereverItLies) {
  const Tensor x = Concat({Sample(66, 0, -9, 9, DType::kF32), Constant<float>({1e20F})});
  for (const Elementary& entry : kFunctions) {
    const Tensor whole = entry.function(x);
    for (int64_t start = 1; start < 67; start += 5) {
      EXPECT_TRUE(Matches(entry.function(Slice(x, 0, start, start + 3)), Slice(whole, 0, start, start + 3)))
          << entry.name;
    }
  }
}

TEST_P(SimdMathTest, NanSpreadsThroughComparisonsAndReductions) {
  for (const DType dtype : {DType::kF32, DType::kF64}) {
    const Tensor x = Cast(F64({kNan, -1, kInf}), dtype);
    EXPECT_TRUE(Holds(Relu(x), 3, {kNan, 0, kInf}));
    EXPECT_TRUE(Holds(Maximum(0, x), 3, {kNan, 0, kInf}));
    EXPECT_TRUE(Holds(Minimum(x, 0), 3, {kNan, -1, 0}));
    EXPECT_TRUE(Holds(ChainProduct(x, 2), 3, {kNan, -2, kInf}));
    EXPECT_TRUE(Holds(IsInf(x) * 2 + IsFinite(x) + IsNan(x) * 4, 3, {4, 1, 2}));
    for (const int64_t place : {0, 40, 99}) {
      const Tensor row = Where(Arange(100) == place, kNan, Sample(100, 0, -1, 1, dtype));
      EXPECT_TRUE(
          Holds(Stack({Max(row), Min(row), Min(Softmax(row)), Max(LogSoftmax(row))}), 4, {kNan, kNan, kNan, kNan}));
      EXPECT_TRUE(Holds(ArgMin(row, 0), {}, {static_cast<double>(place)}));
    }
  }
}

TEST_P(SimdMathTest, SoftmaxMatchesItsDefinitionAtAnyWidth) {
  for (const int64_t width : {1, 7, 16, 33, 1500}) {
    const Tensor x = Sample(width, 0, 500, 520, DType::kF32);
    std::vector<double> want = Values(x);
    double sum = 0;
    for (const double value : want) sum += std::exp(value);
    for (double& value : want) value -= std::log(sum);
    EXPECT_TRUE(Holds(LogSoftmax(x), width, want, 1e-6));
    EXPECT_TRUE(Holds(Log(Softmax(x)), width, want, 1e-6));
  }
}

}  // namespace
}  // namespace spool
