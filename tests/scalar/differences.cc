#include "tests/scalar/differences.h"

namespace spool {

Tensor Differences(const PlainFunction& f, const Tensor& at) {
  constexpr double kStep = 1e-6;
  const Eigen::VectorXd x = VectorOf(at);
  std::vector<Tensor> columns;
  for (int i = 0; i < x.size(); ++i) {
    const Eigen::VectorXd nudge = Eigen::VectorXd::Unit(x.size(), i) * kStep;
    columns.push_back(TensorOf((f(x + nudge) - f(x - nudge)) / (2 * kStep)));
  }
  return Stack(columns, 1);
}

void ExpectLikePlain(const TensorFunction& lifted, const PlainFunction& plain, const Tensor& points) {
  const auto both = [&](const Tensor& x) { return std::vector<Tensor>{lifted(x), Jacobian(lifted)(x)}; };
  const auto compiled = Compile(both);
  std::vector<Tensor> values;
  std::vector<Tensor> slopes;
  for (const Tensor& x : Unstack(points)) {
    SCOPED_TRACE(ToString(x));
    values.push_back(TensorOf(plain(VectorOf(x))));
    slopes.push_back(Differences(plain, x));
    EXPECT_TRUE(Matches(lifted(x), values.back(), 1e-12));
    EXPECT_TRUE(Matches(Jacobian(lifted)(x), slopes.back(), 1e-6));
    EXPECT_TRUE(Matches(Jacobian(lifted, {.mode = JacobianMode::kForward})(x), slopes.back(), 1e-6));
    EXPECT_TRUE(AllMatch(compiled(x), {values.back(), slopes.back()}, 1e-6));
  }
  EXPECT_TRUE(AllMatch(Vmap(both)(points), {Stack(values), Stack(slopes)}, 1e-6));
  EXPECT_TRUE(AllMatch(Compile(Vmap(both))(points), {Stack(values), Stack(slopes)}, 1e-6));
}

}  // namespace spool
