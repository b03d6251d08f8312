// BatchStream: shuffled batches, epoch after epoch, from a position that a checkpoint can hold.
#pragma once

#include <spool/abstract/tensor.h>
#include <spool/devices/async_context.h>
#include <spool/devices/communicator.h>
#include <spool/nn/module.h>
#include <spool/ops/random.h>

#include <array>
#include <cstdint>

namespace spool {
namespace nn {

struct BatchStreamOptions {
  // The examples in a batch, over all the ranks.
  int64_t size = 1;
  // Leave out the last batch of an epoch, if it would be smaller.
  bool drop_last = false;
  // Each of these ranks gets its Shard of every batch, so `size` counts the examples of them all. They must all make
  // the stream, from the same data.
  Communicator ranks = {};
  // Where the batches go. If there is none, they stay where the data is.
  Device device = {};
  // Have another thread gather and copy the next batch, while this one is in use.
  bool prefetch = false;
};

}  // namespace nn

namespace internal {

// Which examples come next. An epoch's order follows from the seed and the epoch alone.
class ExampleOrder {
 public:
  ExampleOrder(absl::Span<const Tensor> columns, Generator& generator, const nn::BatchStreamOptions& options);

  // How many epochs are finished, and how many examples of the next one.
  int64_t epoch() const { return Position()[1]; }
  int64_t example() const { return Position()[2]; }
  // How many batches make one epoch.
  int64_t batches_per_epoch() const;

  void Visit(nn::Visitor& visit);

 protected:
  void Next(absl::Span<const Tensor> columns, absl::Span<Tensor> batch);

 private:
  // The seed, and those two.
  using Place = std::array<int64_t, 3>;

  Place Position() const;
  // Where the batch that starts at example `first` ends.
  int64_t EndOf(int64_t first) const { return first + std::min<int64_t>(options_.size, examples_ - first); }
  TensorList BatchAt(const Place& place, absl::Span<const Tensor> columns);
  // The same, unless it has been prefetched.
  TensorList TakeBatch(const Place& place, absl::Span<const Tensor> columns);

  nn::BatchStreamOptions options_;
  int64_t examples_;
  Tensor error_;
  Variable position_;
  // `examples_`, for a checkpoint.
  Variable saved_examples_;
  // With the seed and the epoch that it is for.
  Tensor order_;
  std::array<int64_t, 2> ordered_ = {};
  // The prefetched batch, and the position that it is for.
  std::shared_ptr<AsyncContext> prefetcher_;
  TensorList ahead_;
  Place ahead_at_ = {};
};

}  // namespace internal

namespace nn {

//   nn::BatchStream stream({images, labels}, rng, {.size = 128});
//   while (stream.epoch() < 5) {
//     const auto [x, y] = stream.Next();
//
// With bad arguments, every batch carries the error and counts as an epoch. A batch that fails for a lack of memory, or
// is cancelled, comes again. Next cannot be traced: pass its batch to the compiled function.
template <size_t kColumns>
class BatchStream : public internal::ExampleOrder {
 public:
  // The columns have one example in each entry of their first axis.
  BatchStream(const Tensor (&columns)[kColumns], Generator& generator, const BatchStreamOptions& options)
      : ExampleOrder(columns, generator, options), columns_(std::to_array(columns)) {}

  // The next batch, with a tensor for each column.
  std::array<Tensor, kColumns> Next() {
    std::array<Tensor, kColumns> batch;
    ExampleOrder::Next(columns_, absl::MakeSpan(batch));
    return batch;
  }

 private:
  std::array<Tensor, kColumns> columns_;
};

}  // namespace nn
}  // namespace spool
