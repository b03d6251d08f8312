// The ops that exist only for graphs: those that hold a traced function, and a barrier.
#pragma once

#include <spool/abstract/function.h>
#include <spool/abstract/op_def.h>

#include <string_view>

namespace spool {
namespace attr {

inline constexpr Attr<FunctionPtr> kOtherwise("otherwise");
inline constexpr Attr<FunctionPtr> kCondition("condition");
// How many of the first inputs a loop carries from step to step, and how many after those it takes apart.
inline constexpr Attr<int64_t> kCarried("carried");
inline constexpr Attr<int64_t> kScanned("scanned");

}  // namespace attr

namespace ops {

// Gives its input. No pass merges or folds it, so what is computed from it is really computed again.
extern const OpDef kBarrier;
// Calls its `function`, and calls it again for its gradient.
extern const OpDef kCheckpoint;
// (predicate, arguments...) -> the results of `function` if it holds, and of `otherwise` if not.
extern const OpDef kCond;
// (carried..., scanned..., constants...) -> (carried..., stacked...), with `function` on one entry of each scanned.
extern const OpDef kScan;
// (carried..., constants...) -> (carried...), with `function` for as long as `condition` holds.
extern const OpDef kWhile;

}  // namespace ops

namespace internal {

// The op of this name among all those that Spool can put in a graph, or null.
const OpDef* FindGraphOp(std::string_view name);

}  // namespace internal
}  // namespace spool
