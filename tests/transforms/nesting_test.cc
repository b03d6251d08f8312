#include <cmath>
#include <functional>

#include "tests/expect.h"

namespace spool {
namespace {

// Each transform here maps a function of one number to another, so any two can be stacked.
using Function = std::function<Tensor(const Tensor&)>;

struct Transform {
  const char* name;
  // How many derivatives it takes.
  int order;
  Function (*apply)(Function);
};

const Transform kTransforms[] = {
    {"Grad", 1, [](Function f) -> Function { return Grad(f); }},
    {"Vjp", 1,
     [](Function f) -> Function { return [=](const Tensor& x) { return Vjp(f, x).pullback(Scalar(2.0)) / 2; }; }},
    {"Jvp", 1,
     [](Function f) -> Function { return [=](const Tensor& x) { return Jvp(f, x, Scalar(2.0)).tangent / 2; }; }},
    {"ReverseJacobian", 1, [](Function f) -> Function { return Jacobian(f); }},
    {"ForwardJacobian", 1, [](Function f) -> Function { return Jacobian(f, {.mode = JacobianMode::kForward}); }},
    {"Hessian", 2, [](Function f) -> Function { return Hessian(f); }},
    {"Hvp", 2, [](Function f) -> Function { return [=](const Tensor& x) { return Hvp(f, x, Scalar(2.0)) / 2; }; }},
    {"Vmap", 0,
     [](Function f) -> Function { return [=](const Tensor& x) {
                                    return Select(Vmap(f)(Stack({x + 1, x})), 0, 1);
                                  }; }},
    {"CustomGradient", 0,
     [](Function f) -> Function {
       return CustomGradient(f, [=](const Tensor& x, const Tensor&, const Tensor& g) { return g * Grad(f)(x); });
     }},
    {"Compile", 0, [](Function f) -> Function { return Compile(f); }},
    {"Checkpoint", 0, [](Function f) -> Function { return Checkpoint(f); }},
    {"Cond", 0, [](Function f) -> Function { return [=](const Tensor& x) { return Cond(x < 0, Neg, f, x); }; }},
    {"Scan", 0,
     [](Function f) -> Function {
       const auto add_half = [=](const Tensor& sum, const Tensor& x) { return std::pair(sum + f(x) / 2, 0); };
       return [=](const Tensor& x) { return Scan(add_half, Scalar(0.0), Stack({x, x})).first; };
     }},
    {"WithValues", 0,
     [](Function f) -> Function {
       return [=, v = Variable(Scalar(0.0))](const Tensor& x) { return WithValues({v}, {x}, [&] { return f(v); }); };
     }},
    {"NanCheck", 0,
     [](Function f) -> Function {
       return [=](const Tensor& x) {
         NanCheckContext checking(&CurrentContext());
         const ContextScope scope(checking);
         return f(x);
       };
     }},
};

// The nth derivative of x e^(2x) is (2^n x + n 2^(n-1)) e^(2x).
Tensor Growth(const Tensor& x) { return x * Exp(2 * x); }
double GrowthDerivative(int n, double x) { return std::pow(2, n) * (x + n / 2.0) * std::exp(2 * x); }

TEST(NestingTest, EveryOrderedPairAndTripleMatchesTheClosedForm) {
  for (const Transform& outer : kTransforms) {
    for (const Transform& inner : kTransforms) {
      const Function pair = outer.apply(inner.apply(Growth));
      const int order = outer.order + inner.order;
      EXPECT_TRUE(Holds(pair(Scalar(0.3)), {}, {GrowthDerivative(order, 0.3)}, 1e-13))
          << outer.name << " of " << inner.name;
      for (const Transform& third : kTransforms) {
        EXPECT_TRUE(Holds(third.apply(pair)(Scalar(0.3)), {}, {GrowthDerivative(order + third.order, 0.3)}, 1e-13))
            << third.name << " of " << outer.name << " of " << inner.name;
      }
    }
  }
}

TEST(NestingTest, NestedDerivativesAreNotConfused) {
  for (const Transform& outer : kTransforms) {
    for (const Transform& inner : kTransforms) {
      if (outer.order != 1 || inner.order != 1) continue;
      // The inner derivatives are 1 and 2 x^2, although y starts out as x.
      const auto sum = [&](const Tensor& x) { return x * inner.apply([&](const Tensor& y) { return x + y; })(x); };
      const auto product = [&](const Tensor& x) {
        return x * inner.apply([&](const Tensor& y) { return x * y * y; })(x);
      };
      const auto constant = [&](const Tensor& x) { return inner.apply([&](const Tensor&) { return x; })(x); };
      EXPECT_TRUE(Holds(outer.apply(sum)(Scalar(3.0)), {}, {1})) << outer.name << " of " << inner.name;
      EXPECT_TRUE(Holds(outer.apply(product)(Scalar(3.0)), {}, {54})) << outer.name << " of " << inner.name;
      EXPECT_TRUE(Holds(outer.apply(constant)(Scalar(3.0)), {}, {0})) << outer.name << " of " << inner.name;
    }
  }
}

TEST(NestingTest, AnAuxiliaryResultOfAnInnerDerivativeIsSeenByTheOuter) {
  const auto with_cube = [](const Tensor& x) { return WithAux{x * x, x * x * x}; };
  const Function cubes[] = {[&](const Tensor& x) { return Grad(with_cube)(x).aux; },
                            [&](const Tensor& x) { return Jvp(with_cube, x, x).value.aux; },
                            [&](const Tensor& x) { return Hessian(with_cube)(x).aux; }};
  for (const Transform& outer : kTransforms) {
    const double want[] = {8, 12, 12};
    for (const Function& cube : cubes) {
      EXPECT_TRUE(Holds(outer.apply(cube)(Scalar(2.0)), {}, {want[outer.order]})) << outer.name;
    }
  }
}

}  // namespace
}  // namespace spool
