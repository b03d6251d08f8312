// Communicator: one rank's link to the others that it computes with.
#pragma once

#include <absl/status/status.h>

#include <chrono>
#include <memory>
#include <utility>
#include <vector>

namespace spool {

namespace internal {

class Ranks;
class Transport;

}  // namespace internal

struct CommunicatorOptions {
  // How long a collective may wait for the other ranks.
  std::chrono::milliseconds timeout = std::chrono::minutes(5);
};

// All the ranks must start the same collectives, in the same order. Copies refer to the same link.
//
// A collective fails if its time runs out, if it is cancelled, if the ranks disagree on it, or if any rank cannot take
// part. The communicator is then broken on every rank, and each later collective fails at once with the same cause.
class Communicator {
 public:
  // Rank 0 of 1, whose collectives cost nothing.
  Communicator() = default;

  // This rank's number, from 0.
  int rank() const;
  // The number of ranks.
  int size() const;

  // Why it is broken, if it is.
  absl::Status status() const;

  // Breaks it, and so ends the collectives that are waiting. Any thread may call it.
  void Abort(const std::string& reason) const;

  // Asks every rank for a sign of life, whatever it is busy with. The error names those that give none in time.
  absl::Status CheckHealth(std::chrono::milliseconds timeout = std::chrono::seconds(5)) const;

  // Returns when every rank has called it.
  absl::Status Barrier() const;

  // For the library's own use. The ranks are null for one that is alone.
  explicit Communicator(std::unique_ptr<internal::Transport> transport, const CommunicatorOptions& options = {});
  explicit Communicator(std::shared_ptr<internal::Ranks> ranks) : ranks_(std::move(ranks)) {}
  const std::shared_ptr<internal::Ranks>& ranks() const { return ranks_; }

 private:
  std::shared_ptr<internal::Ranks> ranks_;
};

// The ranks from 0 to size - 1, for as many threads of this process. There are none if `size` is not positive.
std::vector<Communicator> ConnectThreads(int size, const CommunicatorOptions& options = {});

}  // namespace spool
