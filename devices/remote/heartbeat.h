// Heartbeat: finds out whether a rank that is being waited for is still there.
#pragma once

#include <spool/devices/ranks/transport.h>

#include <chrono>
#include <optional>

namespace spool::internal::remote {

// A rank that is only busy still answers, so it may take as long as it needs.
class Heartbeat {
 public:
  Heartbeat(Transport& transport, int rank, std::chrono::milliseconds timeout)
      : transport_(transport), rank_(rank), timeout_(timeout) {}

  // To be called over and over. It fails within the timeout of the rank's last answer, or of the first call after that.
  // The error is Unavailable if the rank has left.
  absl::Status Check();

 private:
  using Clock = std::chrono::steady_clock;

  Transport& transport_;
  int rank_;
  std::chrono::milliseconds timeout_;
  Clock::time_point checked_;
  Clock::time_point answered_;
  // When the ping that has no answer yet was sent.
  std::optional<Clock::time_point> pinged_;
};

}  // namespace spool::internal::remote
