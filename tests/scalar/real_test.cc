#include <thread>

#include "tests/scalar/differences.h"

namespace spool {
namespace {

TEST(RealTest, HasTheFunctionsOfCmath) {
  const auto f = []<class T>(const Eigen::VectorX<T>& z) -> Eigen::VectorX<T> {
    const T x = z[0];
    const T y = z[1];
    const T small = x / 4;
    const T size = std::fabs(y) + 0.25;
    const std::vector<T> all = {std::abs(x),
                                std::floor(x),
                                std::ceil(x),
                                std::rint(x),
                                std::nearbyint(x),
                                std::trunc(x),
                                std::round(x),
                                std::sqrt(size),
                                std::cbrt(x),
                                std::exp(x),
                                std::exp2(x),
                                std::expm1(x),
                                std::log(size),
                                std::log1p(size),
                                std::log2(size),
                                std::log10(size),
                                std::sin(x),
                                std::cos(x),
                                std::tan(small),
                                std::asin(small),
                                std::acos(small),
                                std::atan(x),
                                std::sinh(x),
                                std::cosh(x),
                                std::tanh(x),
                                std::asinh(x),
                                std::acosh(size + 1),
                                std::atanh(small),
                                std::erf(x),
                                std::erfc(x),
                                std::lgamma(size),  // NOLINT(concurrency-mt-unsafe): the test has one thread.
                                std::tgamma(x),
                                std::pow(size, x),
                                std::pow(x, 3),
                                std::pow(x, 2),
                                std::pow(2.5, x),
                                std::atan2(x, y),
                                std::hypot(x, y),
                                std::hypot(x, y, size),
                                std::fmod(x, y),
                                std::remainder(x, y),
                                std::copysign(x, y),
                                std::fdim(x, y),
                                std::ldexp(x, 3),
                                std::fma(x, y, size),
                                std::lerp(x, y, small),
                                std::fmin(x, y),
                                std::fmax(x, y),
                                std::min(x, y),
                                std::max(x, y),
                                std::clamp(x, T(-1), T(1)),
                                1 / x - 2 * y + 3,
                                -x + +y,
                                0 - x,
                                0 / x + x * 0 + 1 * y / 1};
    return Eigen::Map<const Eigen::VectorX<T>>(all.data(), std::ssize(all));
  };
  ExpectLiftsRight(f, Sample({12, 2}, 3, -2.9, 2.9));
}

TEST(RealTest, GivesWhatDoublesDoAtTheEdges) {
  const auto f = []<class T>(const Eigen::VectorX<T>& z) -> Eigen::VectorX<T> {
    const T x = z[0];
    return Eigen::Vector<T, 10>{std::round(x),       std::trunc(x),     std::fmod(x, 2),  std::copysign(T(3), x),
                                std::fmin(x, 1),     std::fmax(1, x),   T(std::isnan(x)), T(std::isinf(x)),
                                T(std::isfinite(x)), T(std::signbit(x))};
  };
  for (const double x :
       {0.0, -0.0, 1000.0, -27.0, 0.5, -2.5, 0.49999999999999994, 4503599627370497.0, kInf, -kInf, kNan}) {
    EXPECT_TRUE(Matches(Lift(f)(F64({x})), TensorOf(f(VectorOf(F64({x})))))) << x;
  }
  const auto root = Vmap(Lift([](Real x) { return cbrt(x); }));
  EXPECT_TRUE(Holds(root(F64({0, 1000, -27, 0.125, -kInf, kNan})), 6, {0, 10, -3, 0.5, -kInf, kNan}));
}

TEST(RealTest, TruncatesToAnIndex) {
  const auto interpolate = []<class T>(const Eigen::VectorX<T>& z) -> Eigen::VectorX<T> {
    const int cell = static_cast<int>(z[0]);
    return Eigen::Vector<T, 1>(std::sin(cell) + (z[0] - cell) * std::cos(cell));
  };
  ExpectLiftsRight(interpolate, Sample({40, 1}, 1, -20, 300));
}

TEST(RealTest, ChoosesWithoutBranching) {
  const auto f = []<class T>(const Eigen::VectorX<T>& z) -> Eigen::VectorX<T> {
    using std::log, std::sqrt;
    return Eigen::Vector3<T>{Where(Greater(z[0], 0), sqrt(z[0]) * log(z[0]), z[1]),
                             Where(LessEqual(z[0], z[1]), 2.0, z[0] * z[1]), z[1] * Less(z[1], 0)};
  };
  ExpectLiftsRight(f, Sample({12, 2}));
  int calls = 0;
  const auto compiled = Compile(Lift([&](const Reals& z) {
    ++calls;
    return f(z);
  }));
  for (const Tensor& x : Unstack(Sample({12, 2}))) EXPECT_TRUE(compiled(x).ok());
  EXPECT_EQ(calls, 1);
}

TEST(RealTest, ConstantsNeedNoLift) {
  const Real x = 0.5;
  EXPECT_EQ(static_cast<double>(sin(x) * 2 + 1), std::sin(0.5) * 2 + 1);
  EXPECT_TRUE(x < 1 && x != 0 && static_cast<int>(x + 2) == 2);
  EXPECT_EQ((std::ostringstream() << x).str(), "0.5");
}

TEST(RealTest, RefusesToLoseADerivativeInACast) {
  EXPECT_TRUE(
      FailsWith(Lift([](Real x) { return x * static_cast<double>(x); })(Scalar(2.0)), "cast to a plain number"));
}

TEST(RealTest, RefusesOneFromAnEarlierCall) {
  Real kept;
  ASSERT_TRUE(Lift([&](Real x) { return kept = x * x; })(Scalar(2.0)).ok());
  const auto fails = [](const auto& f) {
    return FailsWith(Lift(f)(Scalar(3.0)), "after its lifted call had returned");
  };
  EXPECT_TRUE(fails([&](Real x) { return x + kept; }));
  EXPECT_TRUE(fails([&](Real) { return kept; }));
  EXPECT_TRUE(fails([&](Real x) { return x + kept * 0; }));
  EXPECT_TRUE(fails([&](Real x) { return kept > 1 ? x : -x; }));
  EXPECT_TRUE(fails([&](Real x) { return x * static_cast<int>(kept); }));

  testing::internal::CaptureStderr();
  const Real outside = sin(kept) + 1;
  EXPECT_NE(testing::internal::GetCapturedStderr().find("after its lifted call had returned"), std::string::npos);
  EXPECT_EQ((std::ostringstream() << outside).str(), "nan");
  EXPECT_TRUE(fails([&](Real x) { return x + outside; }));
}

TEST(RealTest, RefusesOneOnAnotherThreadOrInAnotherLift) {
  const auto fails = [](const auto& f) {
    return FailsWith(Lift(f)(Scalar(3.0)), "on another thread, or inside another");
  };
  EXPECT_TRUE(fails([](Real x) {
    Real y;
    std::thread([&] { y = x * x; }).join();
    return y;
  }));
  EXPECT_TRUE(fails([](Real x) {
    bool positive = false;
    std::thread([&] { positive = x > 0; }).join();
    return positive ? x : -x;
  }));
  EXPECT_TRUE(
      fails([](Real x) { return x * Lift([&](Real y) { return x * y; })(Scalar(1.0)).Item<double>().value_or(0); }));
}

TEST(RealTest, RefusesToReadATrackedTensor) {
  const auto f = [](const Tensor& p) {
    absl::Status read;
    const Tensor y = Lift([&](Real x) {
      read = p.Item<double>().status();
      return x;
    })(p);
    EXPECT_FALSE(read.ok());
    return y;
  };
  EXPECT_TRUE(Grad(f)(Scalar(2.0)).ok());
}

}  // namespace
}  // namespace spool
