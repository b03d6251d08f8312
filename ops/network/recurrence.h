// What the ops for recurrent layers share.
#pragma once

#include <spool/abstract/operation.h>

namespace spool::internal {

// The shapes that follow from those of an op's first two inputs: the gates' sums and the weight.
struct RecurrentShapes {
  RecurrentShapes(const AbstractOperation& op, int64_t gates);

  // Checks the dtypes too. Inputs that are left out need not have a shape.
  absl::Status Check(const AbstractOperation& op, std::initializer_list<Shape> wanted) const;

  Shape state;
  Shape states;
  Shape gate_sums;
  Shape weight;
};

// The times of input `i`, widened, in the order that the layer goes through them.
TensorList InTurn(const AbstractOperation& op, int i);
// The opposite of InTurn.
Tensor InTime(const AbstractOperation& op, TensorList turns);

// x [time, batch, ...], with the first lengths[i] times of sequence i reversed.
Tensor ReversedWithin(const Tensor& x, const Tensor& lengths);

// Takes a cell through `sequence` [time, batch, in], and gives each part of its state at each time. The first is the
// hidden one.
using Sweep = absl::FunctionRef<TensorList(const Tensor& sequence, absl::Span<const Tensor> initial, bool reverse)>;

// Gives the hidden states, and replaces `state` by the last one. If `lengths` [batch] is defined, each sequence ends
// there: what follows is never read, and its hidden states are zeros.
Tensor SweepSequences(Sweep sweep, const Tensor& sequence, const Tensor& lengths, bool reverse,
                      absl::Span<Tensor> state);

}  // namespace spool::internal
