// The slopes of the elementwise ops as scalar graphs, which come from the rules that tensors have.
#pragma once

#include <spool/ir/scalar/scalar_graph.h>

namespace spool::internal {

// From the op's three operands and its result, to the slope of the result in one operand.
const ScalarGraph& SlopeOf(ScalarOp op, int operand);

}  // namespace spool::internal
