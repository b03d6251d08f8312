// How an op runs on a whole batch of examples at once, under Vmap.
#pragma once

#include <spool/abstract/operation.h>

#include <absl/types/span.h>

#include <cstdint>

namespace spool {

// An op that was called on one example, with the tensors that stand behind its inputs. At least one of them is batched,
// or the op draws random numbers.
//
// A BatchRule gets this, runs in the context outside the Vmap, and sets each output with the batch as its first axis.
// It may return false instead, to have the op decomposed, or else run on each example in turn.
class BatchedOp {
 public:
  // `batches` has the whole batch behind each input that differs between the examples, and null for the others.
  BatchedOp(const AbstractOperation& op, absl::Span<const Tensor* const> batches, int64_t size, bool same_draws)
      : op_(op), batches_(batches), size_(size), same_draws_(same_draws) {}

  // The context of the Vmap.
  const AbstractContext& context() const { return op_.context(); }
  // The op, its attributes, and the number of its inputs.
  const OpDef& def() const { return op_.def(); }
  Attrs attrs() const { return op_.attrs(); }
  template <class T>
  const T& attr(const Attr<T>& key) const {
    return op_.attr(key);
  }
  int num_inputs() const { return op_.num_inputs(); }
  // The number of examples.
  int64_t size() const { return size_; }
  // Whether the Vmap gives all its examples the same draws.
  bool same_draws() const { return same_draws_; }

  // Whether input `i` differs between the examples.
  bool batched(int i) const { return batches_[i] != nullptr; }
  // The shape of an input for one example.
  const Shape& shape(int i) const { return op_.input(i).shape(); }
  // [size, shape...] if it is batched, and otherwise the one value that all the examples share.
  const Tensor& input(int i) const { return batched(i) ? *batches_[i] : op_.input(i); }
  // [size, shape...] either way.
  Tensor Expanded(int i) const;
  // Like input, but a batched one gets axes of size 1 after the first, up to `rank` for each example. Inputs then
  // broadcast against each other as those of one example do.
  Tensor Aligned(int i, int rank) const;

  // Says that the rule gives this output without the batch axis, since it is the same for every example.
  void MarkShared(int output) const;
  bool shared(int output) const;

 private:
  const AbstractOperation& op_;
  absl::Span<const Tensor* const> batches_;
  int64_t size_;
  bool same_draws_;
  mutable internal::PooledVector<int> shared_;
};

namespace internal {

// The rule of every elementwise op.
bool BatchElementwise(const BatchedOp& op, absl::Span<Tensor> outputs);

// The rule of an op that treats all the axes which its attributes do not name alike: the batch is one more of those.
bool OneMoreAxis(const BatchedOp& op, absl::Span<Tensor> outputs);

// The highest rank among the inputs for one example.
int HighestRank(const BatchedOp& op);

// Merges `axis` with the next, and splits it into [outer, inner].
Tensor MergeAxes(const Tensor& x, int64_t axis);
Tensor SplitAxis(const Tensor& x, int64_t axis, int64_t outer, int64_t inner);

}  // namespace internal
}  // namespace spool
