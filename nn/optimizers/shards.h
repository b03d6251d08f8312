// Shards: a tensor's elements in row-major order, split among ranks into vectors of one size. Zeros fill the last ones.
#pragma once

#include <spool/abstract/tensor.h>
#include <spool/devices/communicator.h>

namespace spool::internal {

int64_t ShardSize(const Shape& whole, int ranks);

// This rank's shard, in memory of its own. It takes no communication.
Tensor OwnShard(const Tensor& whole, const Communicator& ranks);

// These two send the tensors, which have one dtype and one device, as one message.

// Replaces each tensor with this rank's shard of its mean over the ranks.
void AverageIntoShards(absl::Span<Tensor> tensors, const Communicator& ranks);

// Replaces each shard with the whole tensor, which has the shape in that place of `wholes`.
void JoinShards(absl::Span<Tensor> shards, absl::Span<const Shape> wholes, const Communicator& ranks);

// As nn::ClipByNorm, for this rank's shards of the gradients. It is defined in clip.cc.
Tensor ClipShardsByNorm(absl::Span<Tensor> gradients, double limit, const Communicator& ranks);

}  // namespace spool::internal
