// One step of each of the methods of OdeSolve.
#pragma once

#include <spool/solvers/iteration/closed_function.h>
#include <spool/solvers/ode.h>

namespace spool::internal {

// The solution over one step: at the fraction u of it, from + u (to - from + (1 - u) (a + u (b + (1 - u) c))).
struct OdeSegment {
  Tensor At(const Tensor& u) const;

  Tensor from;
  Tensor to;
  Tensor a;
  Tensor b;
  Tensor c;

  auto Fields() { return std::tie(from, to, a, b, c); }
};

struct OdeStep {
  OdeSegment segment;
  // The rate at its end.
  Tensor rate;
  // An estimate of each element's error.
  Tensor error;
};

// From `y`, whose `rate` is known, at the time `t`. That and the signed length `h` are f64 scalars.
OdeStep TakeStep(OdeMethod method, const ClosedFunction& f, const Tensor& t, const Tensor& h, const Tensor& y,
                 const Tensor& rate);

// The power of the step's length that the estimate grows with.
int OrderOfError(OdeMethod method);

Tensor RateAt(const ClosedFunction& f, const Tensor& t, const Tensor& y);

}  // namespace spool::internal
