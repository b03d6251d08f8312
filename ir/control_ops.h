// The ops that branch and loop. graph/control/ defines them, and a back end may run them in a way of its own.
#pragma once

#include <spool/abstract/function.h>
#include <spool/abstract/op_def.h>

namespace spool {
namespace attr {

inline constexpr Attr<FunctionPtr> kOtherwise("otherwise");
inline constexpr Attr<FunctionPtr> kCondition("condition");
// How many of the first inputs a loop carries from step to step, and how many after those it takes apart.
inline constexpr Attr<int64_t> kCarried("carried");
inline constexpr Attr<int64_t> kScanned("scanned");

}  // namespace attr

namespace ops {

// (predicate, arguments...) -> the results of `function` if it holds, and of `otherwise` if not.
extern const OpDef kCond;
// (carried..., scanned..., constants...) -> (carried..., stacked...), with `function` on one entry of each scanned.
extern const OpDef kScan;
// (carried..., constants...) -> (carried...), with `function` for as long as `condition` holds.
extern const OpDef kWhile;

}  // namespace ops
}  // namespace spool
