#include <spool/base/message.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/network/recurrence.h>
#include <spool/ops/shape_rules.h>
#include <spool/ops/slice.h>

#include <algorithm>

namespace spool::internal {

RecurrentShapes::RecurrentShapes(const AbstractOperation& op, int64_t gates)
    : state{op.input(0).dim(1), op.input(1).dim(1)},
      states(Shape(op.input(0).dim(0)).Then(state)),
      gate_sums(states.With(2, gates * state[1])),
      weight{gates * state[1], state[1]} {}

absl::Status RecurrentShapes::Check(const AbstractOperation& op, std::initializer_list<Shape> wanted) const {
  SPOOL_RETURN_IF_ERROR(CheckSameDTypes(op));
  SPOOL_RETURN_IF_ERROR(CheckFloating(op.input(0)));
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (op.input(i).shape() != wanted.begin()[i])
      return Invalid("input ", i, " must be ", wanted.begin()[i], ", but it is ", op.input(i));
  }
  return states[0] > 0 ? absl::OkStatus() : Invalid("the sequence is empty");
}

TensorList InTurn(const AbstractOperation& op, int i) {
  TensorList times(op.input(i).dim(0));
  Unstack(Widen(op.input(i)), 0, absl::MakeSpan(times));
  if (op.attr(attr::kReverse)) std::ranges::reverse(times);
  return times;
}

Tensor InTime(const AbstractOperation& op, TensorList turns) {
  if (op.attr(attr::kReverse)) std::ranges::reverse(turns);
  return Cast(Stack(turns), op.input(0).dtype());
}

}  // namespace spool::internal
