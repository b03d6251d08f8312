// Shares: how a batch is split among ranks, and how much each rank's part then counts for.
#pragma once

#include <spool/abstract/variable.h>

#include <mutex>
#include <vector>

namespace spool::internal {

class Ranks;

class Shares {
 public:
  explicit Shares(const Ranks& ranks) : ranks_(ranks) {}

  // This rank's part of the first axis of `x`.
  Tensor Cut(const Tensor& x) const;

  // Tells the followers that the ranks now work on their parts of `examples`. Gives the error, or an undefined tensor.
  Tensor Note(int64_t examples);

  // An f64[] variable that holds this rank's weight from now on. The ranks' weights have a mean of 1. It is on
  // `device`, so that a compiled step need not leave that.
  Variable Follow(Device device);

  // f64[]: 0 for a component of a parallel device that only repeats another's part of the latest batch, and else 1.
  Tensor CountsOnce();

 private:
  // The number of different parts. Those on a parallel device must have one size, so some components may repeat others.
  int64_t CountParts(int64_t examples) const;
  // The first example of a rank's part.
  int64_t StartOf(int64_t rank, int64_t examples) const;
  Tensor Weight(int64_t examples) const;

  const Ranks& ranks_;
  std::mutex mutex_;
  int64_t latest_ = 0;
  // They do not count as copies of the variables, so that those of a dead optimizer can be told.
  std::vector<Tensor> followers_;
  // For CountsOnce, on a parallel device.
  Variable own_follower_;
  std::once_flag followed_;
};

}  // namespace spool::internal
