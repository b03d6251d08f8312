// BatchStream: shuffled batches, epoch after epoch, from a position that a checkpoint can hold.
#pragma once

#include <spool/abstract/tensor.h>
#include <spool/nn/module.h>
#include <spool/ops/random.h>

#include <array>
#include <cstdint>

namespace spool {
namespace nn {

struct BatchStreamOptions {
  int64_t size = 1;
  // Leave out the last batch of an epoch, if it would be smaller.
  bool drop_last = false;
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
  int64_t batches_per_epoch() const;

  void Visit(nn::Visitor& visit) { visit.Buffer("position", position_); }

 protected:
  Tensor NextIndices();
  static Tensor Cut(const Tensor& column, const Tensor& indices);

 private:
  // The seed, and those two.
  std::array<int64_t, 3> Position() const;

  nn::BatchStreamOptions options_;
  int64_t examples_;
  Tensor error_;
  Variable position_;
  // With the seed and the epoch that it is for.
  Tensor order_;
  std::array<int64_t, 2> ordered_ = {};
};

}  // namespace internal

namespace nn {

//   nn::BatchStream stream({images, labels}, rng, {.size = 128});
//   while (stream.epoch() < 5) {
//     const auto [x, y] = stream.Next();
//
// With bad arguments, every batch carries the error and counts as an epoch.
template <size_t kColumns>
class BatchStream : public internal::ExampleOrder {
 public:
  BatchStream(const Tensor (&columns)[kColumns], Generator& generator, const BatchStreamOptions& options)
      : ExampleOrder(columns, generator, options), columns_(std::to_array(columns)) {}

  std::array<Tensor, kColumns> Next() {
    const Tensor indices = NextIndices();
    std::array<Tensor, kColumns> batch;
    for (size_t i = 0; i < kColumns; ++i) batch[i] = Cut(columns_[i], indices);
    return batch;
  }

 private:
  std::array<Tensor, kColumns> columns_;
};

}  // namespace nn
}  // namespace spool
