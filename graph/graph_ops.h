// The ops that exist only for graphs: those that hold a traced function, and a barrier.
#pragma once

#include <spool/abstract/function.h>
#include <spool/abstract/op_def.h>
#include <spool/ir/control_ops.h>

#include <string_view>

namespace spool {
namespace ops {

// Gives its input. No pass merges or folds it, so what is computed from it is really computed again.
extern const OpDef kBarrier;
// Calls its `function`, and calls it again for its gradient.
extern const OpDef kCheckpoint;

}  // namespace ops

namespace internal {

// The op of this name among all those that Spool can put in a graph, or null.
const OpDef* FindGraphOp(std::string_view name);

}  // namespace internal
}  // namespace spool
