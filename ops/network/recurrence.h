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

}  // namespace spool::internal
