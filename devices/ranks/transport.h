// Transport: how the ranks of a communicator reach each other. Implement it for a network of your own.
#pragma once

#include <spool/abstract/tensor.h>

#include <absl/status/statusor.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace spool::internal {

// One collective, which all the ranks have agreed on.
struct Exchange {
  enum class Pattern : uint8_t {
    kAllReduce,      // The sum of all inputs. `output` is `input`.
    kBroadcast,      // The input of `root`. `output` is `input`.
    kAllGather,      // All the inputs, in the order of their ranks.
    kReduceScatter,  // Part number `rank` of the sum.
  };

  Pattern pattern;
  // Dense vectors that nothing else uses, so the output's elements may be written. Sums are of i32, i64, f32 or f64.
  Tensor input;
  Tensor output;
  int root = 0;
};

// Carries one exchange at a time, for the communicator's own thread. That thread keeps the deadline, so no
// function may block for long. Sums must come out as the same bits on every rank.
class Carrier {
 public:
  virtual ~Carrier() = default;

  // If the exchange never finishes, the carrier keeps its tensors for as long as anything may still touch them.
  virtual absl::Status Start(const Exchange& exchange) = 0;
  // Whether it has finished. It may wait for a millisecond or so.
  virtual absl::StatusOr<bool> Poll() = 0;
  // Hears that the exchange will not be polled again, and that no other will start.
  virtual void GiveUp() {}
};

// What a rank knows of another.
struct Peer {
  // When it last showed that it is alive, and how many exchanges it had started by then.
  std::chrono::steady_clock::time_point heard = {};
  int64_t started = 0;
  // Whether its transport is gone.
  bool left = false;
};

struct Message {
  int from;
  std::string bytes;
};

// A carrier for tensors in host memory, with messages to single ranks and a way to ask after them. Any thread may call
// these.
class Transport : public Carrier {
 public:
  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Does not wait. One rank's messages to another arrive in order, unless one of the two is lost.
  virtual void Send(int to, std::string bytes) = 0;
  // The next message from any rank. If it is to `wait`, it does so for a millisecond or so.
  virtual std::optional<Message> Receive(bool wait) = 0;

  // Asks `rank`, which may be this one, for a sign of life, and does not wait for it.
  virtual void Ping(int rank) = 0;
  // Counts a rank that does not answer as having left, so that this one does not wait for it at the end.
  virtual void Drop(int /*rank*/) {}
  // By rank, with this one.
  virtual std::vector<Peer> peers() const = 0;

  // Makes `cause` the failure of every rank that has none yet, this one too. No exchange need finish after that.
  virtual void Abort(const std::string& cause) = 0;
  // Empty if there is none.
  virtual std::string failure() const = 0;
};

}  // namespace spool::internal
