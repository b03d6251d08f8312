// A lifted function runs on the host, and its results go back to the device of its arguments.
#include <spool/scalar/real.h>

#include "tests/backends/cuda/on_gpu.h"

namespace spool {
namespace {

TEST(CudaLift, AgreesWithTheCpuUnderEveryTransform) {
  const auto f = Lift([](const Eigen::Vector2<Real>& x) { return x[0] < x[1] ? sin(x[0]) * x[1] : x.squaredNorm(); });
  const auto loss = [&](const Tensor& x) { return Sum(Vmap(f)(Tanh(x))); };
  EXPECT_TRUE(AgreesWithCpu([&] {
    const Tensor x = Sample({5, 2}, 1);
    const auto compiled = Compile(Grad(loss));
    return List{loss(x), Grad(loss)(x), Hessian(f)(Select(x, 0, 0)), compiled(x), compiled(-x), compiled(2 * x)};
  }));
}

}  // namespace
}  // namespace spool
