#include <spool/base/message.h>
#include <spool/devices/remote/heartbeat.h>

#include <algorithm>

namespace spool::internal::remote {

absl::Status Heartbeat::Check() {
  const Clock::time_point now = Clock::now();
  if (now < checked_ + std::chrono::milliseconds(2)) return absl::OkStatus();
  checked_ = now;
  if (const std::string cause = transport_.failure(); !cause.empty()) return absl::AbortedError(cause);
  const Peer peer = transport_.peers()[rank_];
  if (peer.left) return absl::UnavailableError(Text("rank ", rank_, " has left"));

  if (pinged_.has_value() && peer.heard >= *pinged_) answered_ = *std::exchange(pinged_, std::nullopt);
  const Clock::duration interval = std::min<Clock::duration>(timeout_ / 8, std::chrono::seconds(1));
  if (!pinged_.has_value() && now >= answered_ + interval) {
    pinged_ = now;
    transport_.Ping(rank_);
  }
  if (!pinged_.has_value() || now <= *pinged_ + (timeout_ - 2 * interval)) return absl::OkStatus();
  return absl::DeadlineExceededError(
      Text("rank ", rank_, " does not answer, and the timeout is ", timeout_.count(), " ms"));
}

}  // namespace spool::internal::remote
