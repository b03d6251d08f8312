// The ops behind the collective functions. Each has the attribute `ranks`.
#pragma once

#include <spool/abstract/attribute.h>
#include <spool/abstract/op_def.h>

namespace spool {
namespace attr {

// Whether a sum is divided by the number of ranks.
inline constexpr Attr<bool> kMean("mean");
inline constexpr Attr<int64_t> kRoot("root");

}  // namespace attr
namespace ops {

// (tensors of one dtype) -> the sum of each.
extern const OpDef kAllReduce;
extern const OpDef kBroadcast;
// These two work along the first axis.
extern const OpDef kAllGather;
extern const OpDef kReduceScatter;

}  // namespace ops
namespace internal {

// What every device does for such an op: it copies the inputs, and leaves the rest to the connection's thread.
void LaunchCollective(const AbstractOperation& op, absl::Span<Tensor> outputs);

}  // namespace internal
}  // namespace spool
