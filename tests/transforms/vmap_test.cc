#include <map>

#include "tests/expect.h"

namespace spool {
namespace {

TEST(VmapTest, MapsOverTheChosenAxes) {
  const Tensor columns = Sample({3, 4});
  const Tensor matrix = Sample({2, 3});
  EXPECT_TRUE(Matches(Vmap(MatMul, {.in_axes = {kUnbatched, 1}, .out_axes = -1})(matrix, columns),
                      MatMul(matrix, columns), 1e-14));
}

TEST(VmapTest, Nests) {
  const auto outer = Vmap(Vmap(Mul, {.in_axes = {kUnbatched, 0}}), {.in_axes = {0, kUnbatched}});
  EXPECT_TRUE(Holds(outer(F64({1, 2}), F64({1, 10, 100})), {2, 3}, {1, 10, 100, 2, 20, 200}));
}

TEST(VmapTest, TakesAndGivesTrees) {
  using Named = std::map<std::string, Tensor>;
  const auto f = [](const Named& example, double scale) {
    return std::tuple(example.at("a") * example.at("b") * scale, Scalar(7.0), Scalar(8.0));
  };
  const auto [product, repeated, shared] =
      Vmap(f, {.out_axes = {0, 0, kUnbatched}})(Named{{"a", F64({1, 2})}, {"b", F64({3, 4})}}, 10.0);
  EXPECT_TRUE(AllMatch({product, repeated, shared}, {F64({30, 80}), F64({7, 7}), Scalar(8.0)}));
}

TEST(VmapTest, MapsOverAnEmptyBatch) {
  const auto f = [](const Tensor& x, const Tensor& w) { return Sum(Conv(x, w), 2); };
  EXPECT_TRUE(Holds(Vmap(f)(Ones({0, 2, 3, 5}), Ones({0, 4, 3, 2})), {0, 2, 4}, {}));
  EXPECT_TRUE(Holds(Vmap(f, {.in_axes = {0, kUnbatched}})(Ones({0, 2, 3, 5}), Ones({4, 3, 2})), {0, 2, 4}, {}));
}

TEST(VmapTest, EachExampleDrawsItsOwnNumbers) {
  Generator rng(0);
  const auto draw = [&] { return Concat({RandomNormal(2, rng), RandomPermutation(20, rng)}); };
  const auto distinct_pairs = [](const Tensor& rows) { return Sum(Any(Unsqueeze(rows, 0) != Unsqueeze(rows, 1), -1)); };
  const Tensor nested = Flatten(Vmap(Vmap(draw, {.size = 3}), {.size = 2})(), 0, 1);
  EXPECT_TRUE(Holds(distinct_pairs(Slice(nested, 1, 0, 2)), {}, {30}));
  EXPECT_TRUE(Holds(distinct_pairs(Slice(nested, 1, 2, 22)), {}, {30}));
  EXPECT_TRUE(Holds(Sum(Slice(nested, 1, 2, 22), 1), 6, std::vector<double>(6, 190)));
  EXPECT_TRUE(Holds(distinct_pairs(Vmap(draw, {.size = 3, .same_draws = true})()), {}, {0}));
}

TEST(VmapTest, GivesPerExampleGradientsOfVariables) {
  const Variable w(F64({1, 2}));
  const auto loss = [&](const Tensor& x) { return Square(Sum(w * x)); };
  EXPECT_TRUE(AllMatch(Vmap(Grad(loss, {w}))(F64({1, 0, 1, 1}, {2, 2})), {F64({2, 0, 6, 6}, {2, 2})}));
}

TEST(VmapTest, MapsOverAPullback) {
  const auto [value, pullback] = Vjp(Square, F64({1, 2}));
  EXPECT_TRUE(Holds(Vmap(pullback)(Eye(2, DType::kF64)), {2, 2}, {2, 0, 0, 4}));
}

TEST(VmapTest, ErrorsSpeakOfOneExample) {
  EXPECT_TRUE(FailsWith(Vmap(Add)(Ones({5, 2}), Ones({5, 3})), "Add: cannot broadcast f32[2] with f32[3]"));
}

TEST(VmapTest, RefusesAxesThatDoNotFit) {
  EXPECT_TRUE(FailsWith(Vmap(Add)(Ones(2), Ones(3)), "Vmap: axis 0 of f32[3] has 3 examples, not 2"));
  EXPECT_TRUE(FailsWith(Vmap(Add)(Ones(2), Ones({})), "cannot map over f32[]"));
  EXPECT_TRUE(FailsWith(Vmap(Neg, {.in_axes = 1})(Ones(2)), "Vmap: axis 1 is out of range"));
  EXPECT_TRUE(FailsWith(Vmap(Neg, {.in_axes = {0, 0}})(Ones(2)), "in_axes has 2 entries, but there are 1 arguments"));
  EXPECT_TRUE(FailsWith(Vmap(Neg, {.in_axes = kUnbatched})(Ones(2)), "needs a batched argument"));
  EXPECT_TRUE(FailsWith(Vmap(Neg, {.out_axes = 2})(Ones(2)), "Vmap: axis 2"));
  EXPECT_TRUE(FailsWith(Vmap(Neg, {.out_axes = kUnbatched})(Ones(2)), "differs for each example"));
}

TEST(VmapTest, ABatchedTensorCannotEscapeOrBeReadOrStored) {
  const Variable variable(Scalar(0.0F));
  Tensor escaped;
  const auto leaky = [&](const Tensor& x) {
    EXPECT_TRUE(FailsWith(x.Item<float>().status(), "there is no one value to read"));
    EXPECT_TRUE(FailsWith(variable.Assign(x), "Assign: cannot store a value that differs for each example"));
    return escaped = x * 2;
  };
  ASSERT_TRUE(Vmap(leaky)(Ones(3)).ok());
  constexpr char kAdvice[] = "a Vmap that has finished. Return it from the mapped function";
  EXPECT_TRUE(FailsWith(escaped, kAdvice));
  EXPECT_TRUE(FailsWith(escaped + 1, kAdvice));
  EXPECT_TRUE(FailsWith(Vmap([&](const Tensor& x) { return x + escaped; })(Ones(3)), kAdvice));
  EXPECT_TRUE(FailsWith(Grad([&](const Tensor&) { return escaped; })(Scalar(1.0)), kAdvice));
  EXPECT_TRUE(FailsWith(Jvp([&](const Tensor&) { return escaped; }, Ones(1), Ones(1)).tangent, kAdvice));
}

}  // namespace
}  // namespace spool
