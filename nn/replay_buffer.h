// ReplayBuffer: the latest examples, to learn from in a random order.
#pragma once

#include <spool/nn/module.h>
#include <spool/ops/random.h>

#include <array>

namespace spool {
namespace internal {

class ReplayRing {
 public:
  ReplayRing(int64_t capacity, absl::Span<const TensorSpec> columns);

  // i64[]: how many examples it holds.
  Tensor size() const;
  void Visit(nn::Visitor& visit);

 protected:
  absl::Status Add(absl::Span<const Tensor> columns) const;
  void Sample(int64_t count, Generator& generator, absl::Span<Tensor> batch) const;

 private:
  int64_t capacity_;
  // The columns, and then the count of all the examples that were ever added.
  std::vector<Variable> state_;
};

}  // namespace internal

namespace nn {

//   nn::ReplayBuffer replay(100'000, {{DType::kF32, 4}, {DType::kI64, {}}});
//   replay.Add({states, actions});
//   const auto [state, action] = replay.Sample(64, rng);
//
// A module whose buffers are written in place. Compiled functions may add and sample, with no new trace as it fills.
// Several threads may too, and no sample has parts of two examples.
template <size_t kColumns>
class ReplayBuffer : public internal::ReplayRing {
 public:
  // Each spec is that of one example.
  ReplayBuffer(int64_t capacity, const TensorSpec (&columns)[kColumns]) : ReplayRing(capacity, columns) {}

  // Each column has the examples on its first axis. Once it is full, they replace the oldest. If it fails, nothing
  // changes.
  absl::Status Add(const Tensor (&columns)[kColumns]) const { return ReplayRing::Add(columns); }

  // Uniform, with replacement.
  std::array<Tensor, kColumns> Sample(int64_t count, Generator& generator) const {
    std::array<Tensor, kColumns> batch;
    ReplayRing::Sample(count, generator, absl::MakeSpan(batch));
    return batch;
  }
};

}  // namespace nn
}  // namespace spool
