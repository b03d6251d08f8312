#include <spool/abstract/op_call.h>
#include <spool/abstract/placement.h>
#include <spool/devices/collectives.h>
#include <spool/devices/ranks/ranks.h>
#include <spool/nn/optimizers/shards.h>
#include <spool/ops/attributes.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/slice.h>

#include <algorithm>

namespace spool::internal {
namespace {

// The op, unlike the function, always gives memory of its own.
Tensor FilledUp(const Tensor& vector, int64_t size) {
  const TensorDeviceScope placed(vector);
  return OpCall(ops::kConcat, vector, Zeros(size - vector.size(), vector.dtype())).Set(attr::kAxis, 0).Run();
}

// [ranks, the size of a shard].
Tensor RowOfEachRank(const Tensor& whole, int ranks) {
  const int64_t size = ShardSize(whole.shape(), ranks);
  return Reshape(size * ranks == whole.size() ? whole : FilledUp(Reshape(whole, whole.size()), size * ranks),
                 {ranks, size});
}

}  // namespace

int64_t ShardSize(const Shape& whole, int ranks) { return (whole.Product() + ranks - 1) / ranks; }

Tensor OwnShard(const Tensor& whole, const Communicator& ranks) {
  if (ranks.ranks()->home()) return Take(RowOfEachRank(whole, ranks.size()), ranks.ranks()->RankTensor());
  const int64_t size = ShardSize(whole.shape(), ranks.size());
  const auto start = [&](int64_t rank) { return std::min(rank * size, whole.size()); };
  return FilledUp(Slice(Reshape(whole, whole.size()), 0, start(ranks.rank()), start(ranks.rank() + 1)), size);
}

void AverageIntoShards(absl::Span<Tensor> tensors, const Communicator& ranks) {
  for (Tensor& tensor : tensors) tensor = RowOfEachRank(tensor, ranks.size());
  const Tensor own = Squeeze(ReduceScatter(Concat(tensors, 1), ranks), 0) / ranks.size();
  int64_t start = 0;
  for (Tensor& tensor : tensors) {
    const int64_t end = start + tensor.dim(1);
    tensor = Slice(own, 0, std::exchange(start, end), end);
  }
}

void JoinShards(absl::Span<Tensor> shards, absl::Span<const Shape> wholes, const Communicator& ranks) {
  const Tensor rows = AllGather(Unsqueeze(Concat(shards), 0), ranks);
  int64_t start = 0;
  for (size_t i = 0; i < shards.size(); ++i) {
    const int64_t end = start + ShardSize(wholes[i], ranks.size());
    const Tensor padded = Flatten(Slice(rows, 1, std::exchange(start, end), end));
    shards[i] = Reshape(Slice(padded, 0, 0, wholes[i].Product()), wholes[i]);
  }
}

}  // namespace spool::internal
