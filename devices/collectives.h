// Functions that all the ranks of a communicator compute together.
//
// Each returns at once, with a pending tensor on the device of its argument. The ranks' arguments must have the same
// dtype and shape. A gradient is that of the sum of all ranks' targets, so all must take it.
#pragma once

#include <spool/abstract/tensor.h>
#include <spool/abstract/variable.h>
#include <spool/devices/communicator.h>

#include <absl/types/span.h>

#include <cstdint>
#include <vector>

namespace spool {

// How AllReduce combines the ranks' elements.
enum class ReduceOp : uint8_t { kSum, kMean, kMax, kMin };

// Combines each element with the same one of every other rank. All get the same bits.
Tensor AllReduce(const Tensor& x, const Communicator& ranks, ReduceOp op = ReduceOp::kSum);

// The `x` of rank `root`.
Tensor Broadcast(const Tensor& x, const Communicator& ranks, int root = 0);

// Joins the ranks' tensors along `axis`, in order.
Tensor AllGather(const Tensor& x, const Communicator& ranks, int64_t axis = 0);

// Splits the sum evenly along `axis`, and gives each rank its part.
Tensor ReduceScatter(const Tensor& x, const Communicator& ranks, int64_t axis = 0);

// This rank's share of the first axis of `x`, without any communication. If the ranks do not divide the axis, the first
// get one more than the rest, who may get none. Optimizers weigh the ranks by their shares in the latest call.
//
// The parts on a parallel device must have one size. There, as many components as divide the axis get a share each, and
// the others repeat those, with no weight.
Tensor Shard(const Tensor& x, const Communicator& ranks);

namespace internal {

// Replaces each of `tensors`, which have one floating dtype and one device, with its mean. They travel as one message.
void AverageTogether(absl::Span<Tensor> tensors, const Communicator& ranks);

// Gives each of `variables` the value that it has on rank 0: all of them or, on failure, none.
absl::Status TakeFromFirstRank(absl::Span<const Variable> variables, const Communicator& ranks);

// The `status` of rank 0, or the reason why it could not be had.
absl::Status StatusOfFirstRank(const absl::Status& status, const Communicator& ranks);

}  // namespace internal
}  // namespace spool
