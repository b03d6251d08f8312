#include <spool/abstract/execution/public_call.h>

#include <algorithm>

namespace spool::internal {

int PublicCall::Axis(const Tensor& x, int64_t axis, int added) {
  const int count = std::max(x.rank() + added, 1);
  if (axis >= -count && axis < count) return static_cast<int>(axis < 0 ? axis + count : axis);
  Refuse("axis ", axis, " is out of range for ", x);
  return 0;
}

Axes PublicCall::DistinctAxes(const Tensor& x, const Axes& axes) {
  if (axes.overflowed()) Refuse(axes, " names more axes than ", x, " has");
  Axes result;
  for (const int64_t given : axes) {
    const int axis = Axis(x, given);
    if (result.Contains(axis)) Refuse(axes, " names axis ", axis, " of ", x, " twice");
    result.push_back(axis);
  }
  return result;
}

const Tensor& PublicCall::Fail(const absl::Status& error) {
  if (!failed()) error_ = ErrorTensor(Prefixed(ToString(ambient.origin), error));
  return error_;
}

void PublicCall::Reject(const Tensor& argument) {
  if (!argument.defined()) Refuse("an argument is an undefined tensor");
  if (!failed()) error_ = argument;
}

}  // namespace spool::internal
