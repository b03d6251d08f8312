// The ops that exist only for graphs: those that hold a function, and those that serve them.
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
// (arguments..., results...) -> the results, with the derivatives that its `function` of the arguments has.
extern const OpDef kSurrogate;
// (bools, i64 counts, f64 figures) -> the bools, or the error `message` unless they all hold.
extern const OpDef kCheckConverged;
// (bound, count, inputs of a loop...) -> the same. Vmap makes the bound the greatest of its examples' bounds, and gives
// each example that takes no step the count and the inputs of one that does.
extern const OpDef kShareSchedule;

}  // namespace ops

namespace internal {

// The op of this name among all those that Spool can put in a graph, or null.
const OpDef* FindGraphOp(std::string_view name);

}  // namespace internal
}  // namespace spool
