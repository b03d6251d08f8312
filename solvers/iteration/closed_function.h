// A user's function of trees, as a solver wants it: a pure function of one vector.
#pragma once

#include <spool/graph/control/higher_order.h>

#include <optional>

namespace spool::internal {

// The elements of `tensors` in order, as one vector.
Tensor Ravel(TensorSpan tensors);
// Cuts the last axis of `vectors` into tensors of these shapes. Other axes stay in front.
TensorList Unravel(const Tensor& vectors, const Specs& specs);

// Fails `call` unless there is an element in `unknowns`, and they are all f32 or all f64. Gives them as a vector.
Tensor RavelUnknowns(PublicCall& call, TensorSpan unknowns);

// What the function captures from a transform, and the variables that it reads, are its parameters.
class ClosedFunction {
 public:
  // `f` takes `leading`, and then tensors like `unknowns`. If `call` fails, it must not be called.
  ClosedFunction(PublicCall& call, FlatFunction f, TensorSpan unknowns, TensorSpan leading = {});

  Tensor operator()(const Tensor& x, TensorSpan leading = {}) const;

  const FunctionPtr& function() const { return function_; }
  // What `f` gave, before that was made a vector.
  const Specs& results() const { return results_; }
  int64_t num_results() const;
  const TensorList& parameters() const { return parameters_; }

  // The same function with other parameters. With none, a gradient rule can keep it.
  ClosedFunction With(TensorSpan parameters) const;
  // With parameters that no derivative passes through.
  ClosedFunction Frozen() const;

 private:
  FunctionPtr function_;
  Specs results_;
  TensorList parameters_;
};

// Fails `call` unless a given option is positive and finite.
void CheckPositive(PublicCall& call, const char* name, std::optional<double> option);

// The gap between 1 and the next number.
double EpsilonOf(DType dtype);

}  // namespace spool::internal
