#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/placement.h>
#include <spool/abstract/state/transaction.h>
#include <spool/nn/replay_buffer.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise/checks.h>
#include <spool/ops/index.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/slice.h>

namespace spool::internal {

ReplayRing::ReplayRing(int64_t capacity, absl::Span<const TensorSpec> columns) : capacity_(capacity) {
  PublicCall call("nn::ReplayBuffer");
  if (capacity < 1) call.Refuse("the capacity must be positive, but it is ", capacity);
  for (const auto& [dtype, shape] : columns)
    call.Require(state_.emplace_back(call.failed() ? call.error() : Zeros(Shape(capacity).Then(shape), dtype)).cell());
  state_.emplace_back(call.failed() ? call.error() : Zeros({}, DType::kI64));
}

Tensor ReplayRing::size() const { return Minimum(state_.back(), capacity_); }

absl::Status ReplayRing::Add(absl::Span<const Tensor> columns) const {
  PublicCall call("nn::ReplayBuffer", state_.back().cell());
  const int64_t count = columns[0].dim(0);
  for (size_t i = 0; i < columns.size() && !call.failed(); ++i) {
    const TensorSpec wanted{state_[i].dtype(), state_[i].shape().With(0, count)};
    call.Require(columns[i]);
    if (columns[i].spec() != wanted) call.Refuse("column ", i, " must be ", wanted, ", but it is ", columns[i]);
  }
  if (call.failed()) return call.error().status();
  const TensorDeviceScope placed(state_.back().cell());
  Transaction transaction(state_);
  const Tensor added = ReadNow(state_.back());
  const int64_t first = std::max<int64_t>(count - capacity_, 0);
  const Tensor places = Remainder(added + Arange(first, count), capacity_);
  TensorList next;
  for (size_t i = 0; i < columns.size(); ++i)
    next.push_back(UpdateRows(ReadNow(state_[i]), places, Slice(StopGradient(columns[i]), 0, first, count)));
  next.push_back(added + count);
  return transaction.Commit(next).status();
}

void ReplayRing::Sample(int64_t count, Generator& generator, absl::Span<Tensor> batch) const {
  const PublicCall call("nn::ReplayBuffer");
  const TensorDeviceScope placed(state_.back().cell());
  // The draw locks the generator, so it comes before the columns are locked. They never shrink.
  const Tensor filled = size();
  const Tensor places = RandomInteger(count, 0, Requiring(filled > 0, "it is empty", filled), generator);
  const WriteLock unchanged(state_);
  for (size_t i = 0; i < batch.size(); ++i) batch[i] = Take(state_[i], places);
}

void ReplayRing::Visit(nn::Visitor& visit) {
  for (size_t i = 0; i < state_.size(); ++i)
    visit.Buffer(i + 1 < state_.size() ? std::to_string(i) : "added", state_[i]);
}

}  // namespace spool::internal
