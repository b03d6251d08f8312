#include <algorithm>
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
    {"Log2", Log2, log2l},
    {"Log10", Log10, log10l},
    {"Tan", Tan, tanl},
    {"Asin", Asin, asinl},
    {"Acos", Acos, acosl},
    {"Atan", Atan, atanl},
    {"Sinh", Sinh, sinhl},
    {"Cosh", Cosh, coshl},
    {"Asinh", Asinh, asinhl},
    // That of musl has values at some negative numbers.
    {"Acosh", Acosh, [](long double x) { return x < 1 ? NAN : acoshl(x); }},
    {"Atanh", Atanh, atanhl},
    {"Erf", Erf, erfl},
    {"Floor", Floor, floorl, 0},
    {"Ceil", Ceil, ceill, 0},
    {"Round", Round, nearbyintl, 0},
    {"Lgamma", Lgamma, lgammal},  // NOLINT(concurrency-mt-unsafe)
    {"Softplus", [](Operand x) { return Softplus(x.tensor()); },
     [](long double x) { return x > 100 ? x : log1pl(expl(x)); }},
    {"Sin", Sin, sinl},
    {"Cos", Cos, cosl},
    {"Tanh", Tanh, tanhl},
    {"Sqrt", Sqrt, sqrtl},
    {"Erfc", Erfc, erfcl},
    {"Rsqrt", Rsqrt, [](long double x) { return 1 / sqrtl(x); }},
    {"TanhSlope", [](Operand x) { return OpCall(ops::kTanhSlope, x.tensor()).Run(); },
     [](long double x) { return powl(coshl(x), -2); }, 8},
    {"TanhCurvature", [](Operand x) { return OpCall(ops::kTanhCurvature, x.tensor()).Run(); },
     [](long double x) { return -2 * tanhl(x) * powl(coshl(x), -2); }, 10},
    {"SigmoidSlope", [](Operand x) { return OpCall(ops::kSigmoidSlope, x.tensor()).Run(); },
     [](long double x) { return powl(2 * coshl(x / 2), -2); }, 8},
    {"Sigmoid", Sigmoid, [](long double x) { return x < 0 ? expl(x) / (1 + expl(x)) : 1 / (1 + expl(-x)); }},
};

struct Binary {
  const char* name;
  Tensor (*function)(Operand, Operand);
  long double (*exact)(long double, long double);
};

constexpr Binary kBinaries[] = {{"Atan2", Atan2, atan2l}, {"Hypot", Hypot, hypotl}, {"Pow", Pow, powl}};

// Special values, every exponent, the ranges that results change in, the zeros of the sine and cosine, and near 1.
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
    values.push_back(static_cast<T>(1 + std::ldexp(std::ldexp(engine(), -63) - 1, -i % Limits::digits)));
  }
  return values;
}

template <class T>
bool WithinUlp(T got, long double exact, int most) {
  using Limits = std::numeric_limits<T>;
  const auto rounded = static_cast<T>(exact);
  if (!std::isfinite(rounded)) return got == rounded || (std::isnan(got) && std::isnan(rounded));
  const long double ulp =
      std::max<long double>(std::ldexp(Limits::epsilon(), std::ilogb(rounded)), Limits::denorm_min());
  return std::abs(got - exact) <= most * ulp && std::signbit(got) == std::signbit(rounded);
}

template <class T, class Bits>
void ExpectWithinItsBound() {
  std::vector<T> a = Arguments<T, Bits>();
  for (const Elementary& entry : kFunctions) {
    const std::vector<T> got = entry.function(Constant(a)).template ToVector<T>().value();
    for (size_t i = 0; i < a.size(); ++i) {
      if (WithinUlp(got[i], entry.exact(a[i]), entry.most_ulp)) continue;
      ADD_FAILURE() << entry.name << "(" << std::hexfloat << a[i] << ") is " << got[i] << ", not "
                    << static_cast<T>(entry.exact(a[i]));
      break;
    }
  }
  // Each argument meets another of its kind, and each special value meets all of them.
  std::vector<T> b = a;
  std::rotate(b.begin(), b.begin() + 7, b.end());
  for (int i = 0; i < 12 * 12; ++i) {
    b.push_back(a[i / 12]);
    a.push_back(a[i % 12]);
  }
  for (const Binary& entry : kBinaries) {
    const std::vector<T> got = entry.function(Constant(a), Constant(b)).template ToVector<T>().value();
    for (size_t i = 0; i < a.size(); ++i) {
      if (WithinUlp(got[i], entry.exact(a[i], b[i]), 4)) continue;
      ADD_FAILURE() << entry.name << "(" << std::hexfloat << a[i] << ", " << b[i] << ") is " << got[i];
      break;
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
