#include <spool/graph/control/closure.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/slice.h>
#include <spool/solvers/iteration/closed_function.h>
#include <spool/transforms/custom_gradient.h>

#include <cmath>

namespace spool::internal {

Tensor Ravel(TensorSpan tensors) {
  TensorList parts;
  for (const Tensor& tensor : tensors) parts.push_back(Reshape(tensor, {tensor.size()}));
  return parts.size() == 1 ? parts[0] : parts.empty() ? Zeros(0) : Concat(parts);
}

TensorList Unravel(const Tensor& vectors, const Specs& specs) {
  PooledVector<int64_t> sizes;
  for (const TensorSpec& spec : specs) sizes.push_back(spec.shape.Product());
  TensorList parts(specs.size(), vectors);
  if (CarriesError(vectors)) return parts;
  if (parts.size() > 1) Split(vectors, sizes, -1, absl::MakeSpan(parts));
  const Shape leading = vectors.shape().First(vectors.rank() - 1);
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = Reshape(parts[i], leading.Then(specs[i].shape));
  return parts;
}

Tensor RavelUnknowns(PublicCall& call, TensorSpan unknowns) {
  for (const Tensor& part : unknowns) {
    call.Require(part);
    if (!IsFloating(part.dtype()) || IsHalf(part.dtype())) call.Refuse("needs f32 or f64 tensors, but got ", part);
    if (part.dtype() != unknowns[0].dtype()) call.Refuse("needs one dtype, but got ", unknowns[0], " and ", part);
  }
  Tensor vector = Ravel(unknowns);
  if (vector.size() == 0) call.Refuse("needs at least one element to work on");
  return call.failed() ? call.error() : vector;
}

ClosedFunction::ClosedFunction(PublicCall& call, FlatFunction f, TensorSpan unknowns, TensorSpan leading) {
  if (call.failed()) return;
  const Specs specs = SpecsOf(unknowns);
  const TensorList arguments = Joined({leading, {Ravel(unknowns)}});
  const auto on_vector = [&](absl::Span<Tensor> given) {
    TensorList leaves = Joined({given.first(leading.size()), Unravel(given.back(), specs)});
    const TensorList results = f(absl::MakeSpan(leaves));
    results_ = SpecsOf(results);
    return TensorList{Ravel(results)};
  };
  Closures closure(call);
  closure.Add(on_vector, arguments);
  if (closure.state_size() > 0) call.Refuse("its function must not change variables or draw random numbers");
  for (const TensorSpec& result : results_) {
    if (result.dtype != arguments.back().dtype())
      call.Refuse("its function must keep the dtype ", arguments.back().dtype(), ", but gives ", result);
  }
  if (call.failed()) return;
  function_ = closure.Pure(0, "function");
  parameters_ = closure.Inputs({});
}

Tensor ClosedFunction::operator()(const Tensor& x, TensorSpan leading) const {
  return Results(function_, Joined({leading, {x}, parameters_}))[0];
}

int64_t ClosedFunction::num_results() const {
  int64_t count = 0;
  for (const TensorSpec& result : results_) count += result.shape.Product();
  return count;
}

ClosedFunction ClosedFunction::With(TensorSpan parameters) const {
  ClosedFunction other = *this;
  other.parameters_ = Joined({parameters});
  return other;
}

ClosedFunction ClosedFunction::Frozen() const { return With(Detached(parameters_)); }

void CheckPositive(PublicCall& call, const char* name, std::optional<double> option) {
  if (option.has_value() && (*option <= 0 || !std::isfinite(*option)))
    call.Refuse(name, " must be positive, but it is ", *option);
}

double EpsilonOf(DType dtype) { return std::ldexp(2.0, -SignificantBits(dtype)); }

}  // namespace spool::internal
