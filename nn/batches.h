// One pass over a data set that is held in tensors, a batch at a time.
#pragma once

#include <spool/abstract/tensor.h>
#include <spool/ops/random.h>

#include <array>
#include <cstdint>

namespace spool {
namespace nn {

struct BatchesOptions {
  // The examples in a batch.
  int64_t size = 1;
  // Visit the examples in an order drawn from this. In their own order, if null.
  Generator* shuffle = nullptr;
  // Leave out a last batch that would be smaller.
  bool drop_last = false;
};

}  // namespace nn

namespace internal {

class PublicCall;

void CheckColumns(PublicCall& call, absl::Span<const Tensor> columns, int64_t batch_size);

inline int64_t CountBatches(int64_t examples, int64_t size, bool drop_last) {
  return examples / size + (examples % size != 0 && !drop_last ? 1 : 0);
}

// Which examples go into which batch.
class BatchPlan {
 public:
  BatchPlan(absl::Span<const Tensor> columns, const nn::BatchesOptions& options);

  int64_t count() const { return count_; }
  Tensor Cut(const Tensor& column, int64_t batch) const;

 private:
  int64_t size_;
  int64_t count_ = 1;
  Tensor order_;
  Tensor error_;
};

}  // namespace internal

namespace nn {

// Cuts tensors [examples, ...] into batches along their first axis:
//
//   for (const auto& [x, y] : nn::Batches({images, labels}, {.size = 128, .shuffle = &rng})) { ... }
//
// With bad arguments there is one batch, which carries the error.
template <size_t kColumns>
class Batches {
 public:
  // A tensor for each column.
  using Batch = std::array<Tensor, kColumns>;

  // An iterator, for a range-based for loop.
  struct Iterator {
    // The operations of an input iterator.
    Batch operator*() const { return (*batches)[position]; }
    Iterator& operator++() {
      ++position;
      return *this;
    }
    bool operator==(const Iterator&) const = default;

    // The batches, and the place among them.
    const Batches* batches;
    int64_t position;
  };

  // The columns have one example in each entry of their first axis.
  Batches(const Tensor (&columns)[kColumns], const BatchesOptions& options)
      : columns_(std::to_array(columns)), plan_(columns_, options) {}

  // The number of batches.
  int64_t size() const { return plan_.count(); }
  // The batch at `position`.
  Batch operator[](int64_t position) const {
    Batch batch;
    for (size_t i = 0; i < kColumns; ++i) batch[i] = plan_.Cut(columns_[i], position);
    return batch;
  }

  // The ends of the pass, for a range-based for loop.
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size()}; }

 private:
  Batch columns_;
  internal::BatchPlan plan_;
};

}  // namespace nn
}  // namespace spool
