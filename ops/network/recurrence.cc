#include <spool/base/message.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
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

Tensor ReversedWithin(const Tensor& x, const Tensor& lengths) {
  const Tensor time = Unsqueeze(Arange(x.dim(0)), 1);
  const Tensor sources = Where(time < lengths, lengths - 1 - time, time);
  const Shape lined_up = sources.shape().Then(Shape::Filled(std::max(x.rank() - 2, 0), 1));
  return TakeAlongAxis(x, BroadcastTo(Reshape(sources, lined_up), x.shape()), 0);
}

Tensor SweepSequences(Sweep sweep, const Tensor& sequence, const Tensor& lengths, bool reverse,
                      absl::Span<Tensor> state) {
  if (!lengths.defined()) {
    const TensorList all = sweep(sequence, state, reverse);
    for (size_t part = 0; part < state.size(); ++part) state[part] = Select(all[part], 0, reverse ? 0 : -1);
    return all[0];
  }
  Tensor counts = CarriesError(sequence)
                      ? sequence
                      : InRange("a length", BroadcastTo(lengths, sequence.dim(1)), 0, sequence.dim(0));
  if (CarriesError(counts)) {
    std::ranges::fill(state, counts);
    return counts;
  }
  const Tensor ends = Reshape(counts, {1, sequence.dim(1), 1});
  const Tensor real = Reshape(Arange(sequence.dim(0)), {sequence.dim(0), 1, 1}) < ends;
  const auto in_turn = [&](const Tensor& x) { return Where(real, reverse ? ReversedWithin(x, counts) : x, 0); };
  const TensorList all = sweep(in_turn(sequence), state, /*reverse=*/false);
  for (size_t part = 0; part < state.size(); ++part) {
    const Tensor last = TakeAlongAxis(all[part], BroadcastTo(Maximum(ends - 1, 0), {1, -1, state[part].dim(1)}), 0);
    state[part] = Squeeze(Where(ends > 0, last, state[part]), 0);
  }
  return in_turn(all[0]);
}

}  // namespace spool::internal
