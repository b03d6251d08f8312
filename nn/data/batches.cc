#include <spool/abstract/execution/public_call.h>
#include <spool/nn/batches.h>
#include <spool/ops/index.h>
#include <spool/ops/slice.h>

namespace spool::internal {

void CheckColumns(PublicCall& call, absl::Span<const Tensor> columns, int64_t batch_size) {
  for (const Tensor& column : columns) call.Require(column);
  for (const Tensor& column : columns) {
    if (column.rank() == 0) call.Refuse(column, " has no axis of examples");
    if (column.dim(0) != columns[0].dim(0))
      call.Refuse(columns[0], " and ", column, " have different numbers of examples");
  }
  if (batch_size < 1) call.Refuse("the batch size must be positive, but it is ", batch_size);
}

BatchPlan::BatchPlan(absl::Span<const Tensor> columns, const nn::BatchesOptions& options) : size_(options.size) {
  PublicCall call("nn::Batches");
  CheckColumns(call, columns, size_);
  const int64_t examples = columns[0].dim(0);
  error_ = call.error();
  if (call.failed()) return;
  count_ = CountBatches(examples, size_, options.drop_last);
  if (options.shuffle != nullptr) order_ = RandomPermutation(examples, *options.shuffle);
}

Tensor BatchPlan::Cut(const Tensor& column, int64_t batch) const {
  if (error_.defined()) return error_;
  PublicCall call("nn::Batches");
  if (batch < 0 || batch >= count_) return call.Refuse("there is no batch ", batch, " among ", count_);
  const Tensor cut = Slice(order_.defined() ? order_ : column, 0, batch * size_, batch * size_ + size_);
  return order_.defined() ? Take(column, cut) : cut;
}

}  // namespace spool::internal
