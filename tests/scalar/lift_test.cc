#include <thread>

#include "tests/scalar/differences.h"

namespace spool {
namespace {

// The same function twice: on Reals, and on tensors.
const auto& LiftedBend() {
  static const auto lifted = Lift([](const Eigen::Vector3<Real>& x, Real p) -> Eigen::Vector2<Real> {
    return {tanh(x[0] * x[1]) * p + x[2] / (1 + x[0] * x[0]), exp(p * x[2]) * atan2(x[1], x[0])};
  });
  return lifted;
}

Tensor Bend(const Tensor& x, const Tensor& p) {
  const std::vector<Tensor> e = Unstack(x);
  return Stack({Tanh(e[0] * e[1]) * p + e[2] / (1 + e[0] * e[0]), Exp(p * e[2]) * Atan2(e[1], e[0])});
}

using Binary = std::function<Tensor(const Tensor&, const Tensor&)>;

// Applies `transform` to both, eagerly and compiled.
void ExpectSameUnder(const std::function<Tensor(const Binary&, const Tensor&, const Tensor&)>& transform,
                     const Tensor& x, const Tensor& p) {
  const Tensor want = transform(Bend, x, p);
  const auto lifted = [&](const Tensor& a, const Tensor& b) { return transform(LiftedBend(), a, b); };
  EXPECT_TRUE(Matches(lifted(x, p), want, 1e-11));
  EXPECT_TRUE(Matches(Compile(lifted)(x, p), want, 1e-11));
}

TEST(LiftTest, DifferentiatesToAnyOrderInAnyMixOfModes) {
  for (int modes = 0; modes < 8; ++modes) {
    const auto mode = [&](int order) {
      return JacobianOptions{(modes >> order & 1) != 0 ? JacobianMode::kForward : JacobianMode::kReverse};
    };
    ExpectSameUnder(
        [&](const Binary& f, const Tensor& x, const Tensor& p) {
          return Jacobian(Jacobian<1>(Jacobian(f, mode(0)), mode(1)), mode(2))(x, p);
        },
        Sample(3), Scalar(0.7));
  }
  // The third derivative of tanh at 0.
  EXPECT_TRUE(Holds(Grad(Grad(Grad(Lift([](Real x) { return tanh(x); }))))(Scalar(0.0)), {}, {-2}));
}

TEST(LiftTest, BatchesInsideAndOutsideDerivatives) {
  for (const int64_t size : {0, 1, 3, 21}) {
    const Tensor xs = Sample({size, 3});
    ExpectSameUnder(
        [](const Binary& f, const Tensor& x, const Tensor& p) {
          return Grad<1>([&](const Tensor& a, const Tensor& b) {
            return Sum(Square(Vmap(f, {.in_axes = {0, kUnbatched}})(a, b)));
          })(x, p);
        },
        xs, Scalar(0.7));
    ExpectSameUnder(
        [](const Binary& f, const Tensor& x, const Tensor& p) {
          return Vmap(Vmap(Jacobian(f), {.in_axes = {0, kUnbatched}}), {.in_axes = {kUnbatched, 0}})(x, p);
        },
        xs, Sample(2));
    ExpectSameUnder([](const Binary& f, const Tensor& x, const Tensor& p) { return Jacobian(Vmap(f))(x, p); }, xs,
                    Sample(size));
  }
}

TEST(LiftTest, RunsInRegions) {
  ExpectSameUnder(
      [](const Binary& f, const Tensor& x, const Tensor& p) {
        const auto step = [&](const Tensor& h, const Tensor& u) {
          const Tensor y = Cond(
              u > 0, Checkpoint(f), [&](const Tensor& a, const Tensor& b) { return -f(a, b); }, h, u);
          return std::pair(Concat({Sin(y), Slice(h, 0, 0, 1)}), y);
        };
        return Grad<1>([&](const Tensor& a, const Tensor& b) { return Sum(Scan(step, a, b).second); })(x, p);
      },
      Sample(3), Sample(6, 1));
  ExpectSameUnder(
      [](const Binary& f, const Tensor& x, const Tensor& p) {
        const auto step = [&](const Tensor& h, const Tensor& u) {
          return std::pair(Concat({Sin(f(h, u)), Slice(h, 0, 0, 1)}), Jacobian(f)(h, u));
        };
        return Hessian([&](const Tensor& a) { return Sum(Scan(step, a, p, {.reverse = true}).second); })(x);
      },
      Sample(3), Sample(4, 1));
}

TEST(LiftTest, SitsInOneLossWithANetwork) {
  const auto train = [](const Binary& f, bool compile) {
    Generator rng(1);
    const nn::Sequential net{nn::Linear(2, 8, rng), Tanh, nn::Linear(8, 3, rng)};
    const Variable p(Scalar(0.5F));
    std::vector<Variable> parameters = nn::Parameters(net);
    parameters.push_back(p);
    nn::Adam adam(parameters, {.learning_rate = 0.01});
    const auto step = [&](const Tensor& x) {
      return adam.Minimize([&] { return Mean(Square(Vmap(f, {.in_axes = {0, kUnbatched}})(net(x), p.Read()))); });
    };
    const auto compiled = Compile(step);
    const Tensor x = Sample({10, 2}, 0, -1, 1, DType::kF32);
    Tensor loss;
    for (int i = 0; i < 5; ++i) loss = compile ? compiled(x) : step(x);
    return Stack({loss, p.Read()});
  };
  EXPECT_TRUE(Matches(train(LiftedBend(), false), train(Bend, false), 1e-4));
  EXPECT_TRUE(Matches(train(LiftedBend(), true), train(Bend, false), 1e-4));
}

TEST(LiftTest, TakesAndGivesManyTypes) {
  const auto lifted =
      Lift([](const Eigen::Matrix<Real, 2, 3>& a, const std::vector<Real>& v, std::array<Real, 2> w, Real scale) {
        return std::tuple(a.transpose().eval(), std::vector{a(0, 2) * v[1], w[1] * scale}, a.sum(), 7.0);
      });
  const auto [transposed, listed, total, constant] =
      lifted(F64({1, 2, 3, 4, 5, 6}, {2, 3}), F64({0, 10}), Variable(F64({0, 3})), 0.5);
  EXPECT_TRUE(Holds(transposed, {3, 2}, {1, 4, 2, 5, 3, 6}));
  EXPECT_TRUE(Holds(listed, 2, {30, 1.5}));
  EXPECT_TRUE(Holds(total, {}, {21}));
  EXPECT_TRUE(Holds(constant, {}, {7}));

  const auto twice = Lift([](const auto& x) { return x + x; });
  for (const DType dtype : {DType::kF32, DType::kBF16}) EXPECT_TRUE(Matches(twice(Ones(2, dtype)), Full(2, 2, dtype)));
  EXPECT_TRUE(Matches(twice(Arange(3)), F64({0, 2, 4})));
  EXPECT_TRUE(Matches(twice(Zeros(0, DType::kF64)), Zeros(0, DType::kF64)));
  EXPECT_TRUE(Matches(twice(Slice(F64({1, 2, 3}), 0, 0, 3, 2)), F64({2, 6})));
}

TEST(LiftTest, RefusesArgumentsThatDoNotFit) {
  EXPECT_TRUE(FailsWith(LiftedBend()(Sample(4), 1),
                        "Lift: argument 1 has the shape [4], but the function takes a vector of 3 elements"));
  EXPECT_TRUE(
      FailsWith(LiftedBend()(Sample(3), Sample(2)), "argument 2 has the shape [2], but the function takes one number"));
  EXPECT_TRUE(FailsWith(Compile(LiftedBend())(Sample({5, 3}), 1), "Use Vmap"));
  EXPECT_TRUE(FailsWith(LiftedBend()(Tensor(), 1), "undefined"));
  EXPECT_TRUE(FailsWith(LiftedBend()(MatMul(Sample(2), Sample(3)), 1), "MatMul"));
}

TEST(LiftTest, FollowsWhatItCapturesAtEachCall) {
  double factor = 1;
  const auto scaled = Lift([&](Real x) { return factor * x * x; });
  const auto unrolled = [&](Tensor x) {
    for (const double next : {2, 3}) {
      factor = next;
      x = scaled(x);
    }
    return x;
  };
  EXPECT_TRUE(Holds(Grad(unrolled)(Scalar(1.0)), {}, {48}));
  EXPECT_TRUE(Holds(Compile(Grad(unrolled))(Scalar(1.0)), {}, {48}));
}

TEST(LiftTest, KeepsAnInfiniteSlopeOutOfOtherDerivatives) {
  const auto jacobian = Jacobian(Lift([](const Reals& z) -> Eigen::Vector3<Real> {
    return {sqrt(z[0]) * z[1], z[1] * z[2], sqrt(z[0] * z[0])};
  }));
  const Tensor at = F64({0, 0, 3});
  const Tensor want = F64({0, 0, 0, 0, 3, 0, 0, 0, 0}, {3, 3});
  EXPECT_TRUE(Matches(jacobian(at), want));
  EXPECT_TRUE(Matches(Compile(jacobian)(at), want));
  EXPECT_TRUE(
      Matches(Select(Compile(Vmap(jacobian))(Concat({Sample({10, 3}, 0, 1, 2), Unsqueeze(at, 0)})), 0, 10), want));
}

TEST(LiftTest, GivesATallOrAWideJacobianInEitherMode) {
  const auto tall = []<class T>(const Eigen::VectorX<T>& z) -> Eigen::VectorX<T> {
    return (Eigen::VectorXd::LinSpaced(100, 0, 1) * z[0]).array().exp() * z[1];
  };
  ExpectLiftsRight(tall, Sample({2, 2}));
  ExpectLiftsRight(
      []<class T>(const Eigen::VectorX<T>& z) -> Eigen::VectorX<T> { return Eigen::Vector2<T>(z.norm(), z.sum()); },
      Sample({2, 100}));
}

TEST(LiftTest, PassesOnAnExceptionAndRecovers) {
  const auto lifted = Lift([](Real x) { return x < 0 ? throw std::domain_error("negative") : sqrt(x); });
  const auto compiled = Compile(lifted);
  EXPECT_THROW(lifted(Scalar(-1.0)), std::domain_error);
  EXPECT_TRUE(Holds(compiled(Scalar(4.0)), {}, {2}));
  EXPECT_THROW(compiled(Scalar(-1.0)), std::domain_error);
  EXPECT_TRUE(Holds(compiled(Scalar(9.0)), {}, {3}));
}

TEST(LiftTest, IsCalledFromSeveralThreads) {
  const auto gradient = Grad(Lift([](Real x) { return x * x * static_cast<int>(x); }, {.cache_size = 4}));
  const auto compiled = Compile(gradient);
  std::vector<std::thread> threads;
  for (int t = 0; t < 3; ++t) {
    threads.emplace_back([&, t] {
      for (int i = 0; i < 100; ++i) {
        const double x = (i + t) % 9 + 0.5;
        EXPECT_TRUE(Holds(i % 2 == 0 ? compiled(Scalar(x)) : gradient(Scalar(x)), {}, {2 * x * std::floor(x)}));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace
}  // namespace spool
