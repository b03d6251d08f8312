#include <spool/abstract/cancellation.h>
#include <spool/base/message.h>
#include <spool/devices/remote/client.h>
#include <spool/devices/remote/protocol.h>

#include <algorithm>

namespace spool::internal::remote {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr size_t kBatchBytes = 16 << 10;
// How far the client may be ahead of a server, which holds all of that in its memory.
constexpr size_t kMaxBatches = 128;
constexpr size_t kMaxUnfinishedBytes = 64 << 20;

Offer GetOffer(Decoder& in) {
  if (const int64_t version = in.GetInteger(); version != kProtocolVersion)
    in.Fail(Invalid("it has version ", version, " of the protocol, and this rank has ", kProtocolVersion));
  Offer offer;
  for (int64_t left = in.GetCount(); left > 0; --left) offer.devices.emplace_back(in.GetString());
  for (int64_t left = in.GetCount(); left > 0; --left) offer.ops.emplace(in.GetString());
  return offer;
}

}  // namespace

RemoteTraffic Link::traffic() const {
  const std::lock_guard lock(client_.mutex_);
  return traffic_;
}

absl::StatusOr<int64_t> Link::Queue(std::string command, int64_t num_results, bool urgent) {
  std::unique_lock lock(client_.mutex_);
  SPOOL_RETURN_IF_ERROR(client_.Await(lock, *this, /*hurry=*/false, [this] {
    return failure_.ok() && unfinished_.size() < kMaxBatches && unfinished_bytes_ < kMaxUnfinishedBytes;
  }));
  AppendFrees();
  if (command.size() < kBatchBytes) {
    batch_ += command;
  } else {
    Flush();
    batch_ = std::move(command);
  }
  if (urgent || unfinished_.empty() || batch_.size() >= kBatchBytes) Flush();
  return std::exchange(next_id_, next_id_ + num_results);
}

absl::StatusOr<std::string> Link::Ask(std::string command, int64_t ticket) {
  std::unique_lock lock(client_.mutex_);
  SPOOL_RETURN_IF_ERROR(failure_);
  ++traffic_.round_trips;
  AppendFrees();
  batch_ += command;
  Flush();
  const std::optional<std::string>& reply = replies_[ticket];
  const absl::Status answered = client_.Await(lock, *this, /*hurry=*/true, [&] { return reply.has_value(); });
  auto entry = replies_.extract(ticket);
  SPOOL_RETURN_IF_ERROR(answered);
  return *std::move(entry.mapped());
}

void Link::Free(int64_t id) {
  const std::lock_guard lock(freed_mutex_);
  freed_.push_back(id);
}

void Link::AppendFrees() {
  const std::lock_guard lock(freed_mutex_);
  if (freed_.empty()) return;
  Encoder command = CommandHeader(kFree);
  command.PutList(freed_);
  batch_ += command.bytes();
  freed_.clear();
}

void Link::Flush() {
  if (batch_.empty()) return;
  unfinished_bytes_ += unfinished_.emplace_back(batch_.size());
  traffic_.bytes_sent += std::ssize(batch_);
  client_.transport_.Send(rank_, std::exchange(batch_, {}));
  if (std::exchange(client_.resting_, false)) client_.wake_.notify_one();
}

void Link::Hear(std::string message) {
  if (!failure_.ok()) return;
  traffic_.bytes_received += std::ssize(message);
  Decoder in(message);
  const int64_t report = in.GetUpTo(kEnded, "a kind of message");
  if (report == kOffer && !offer_.has_value()) {
    offer_ = GetOffer(in);
  } else if (report == kBatchDone && !unfinished_.empty()) {
    unfinished_bytes_ -= unfinished_.front();
    unfinished_.pop_front();
    if (unfinished_.empty()) Flush();
  } else if (report == kReply) {
    if (const auto asked = replies_.find(in.GetInteger()); asked != replies_.end()) asked->second = std::move(message);
  } else if (report == kEnded) {
    Lose(absl::UnavailableError(Text("rank ", rank_, " has stopped serving: ", GetStatus(in).message())));
  }
  if (!in.ok()) Lose(Prefixed(Text("rank ", rank_), in.status()));
}

void Link::CheckHeartbeat() {
  if (!failure_.ok()) return;
  if (const absl::Status alive = heartbeat_.Check(); !alive.ok()) Lose(alive);
}

void Link::Lose(const absl::Status& cause) {
  failure_.Update(cause);
  batch_ = {};
  unfinished_.clear();
  if (!absl::IsDeadlineExceeded(cause)) return;
  client_.transport_.Drop(rank_);
  Encoder drop = CommandHeader(kDrop);
  drop.Put(int64_t{rank_});
  for (Link& other : client_.links_) {
    if (!other.failure_.ok()) continue;
    other.batch_ += drop.bytes();
    other.Flush();
  }
}

Client::Client(Transport& transport, milliseconds timeout) : transport_(transport), timeout_(timeout) {
  for (int rank = kClientRank + 1; rank < transport.size(); ++rank)
    links_.emplace_back(*this, rank, Heartbeat(transport, rank, timeout));
  thread_ = std::thread([this] { Work(); });
}

absl::Status Client::AwaitOffers() {
  const auto deadline = std::chrono::steady_clock::now() + timeout_;
  std::unique_lock lock(mutex_);
  for (Link& link : links_) {
    SPOOL_RETURN_IF_ERROR(Await(lock, link, /*hurry=*/true, [&] {
      return link.offer_.has_value() || std::chrono::steady_clock::now() > deadline;
    }));
    SPOOL_RETURN_IF_ERROR(link.failure_);
    if (link.offer_.has_value()) continue;
    return absl::DeadlineExceededError(
        Text("gave up after ", timeout_.count(), " ms: rank ", link.rank(), " has not called ServeDevices"));
  }
  return absl::OkStatus();
}

void Client::Close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  for (Link& link : links_) link.Lose(absl::UnavailableError("the communicator that it was connected through is gone"));
  heard_.wait(lock, [this] { return !receiving_; });
  lock.unlock();
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

absl::Status Client::Await(std::unique_lock<std::mutex>& lock, Link& link, bool hurry, absl::FunctionRef<bool()> done) {
  while (!done()) {
    SPOOL_RETURN_IF_ERROR(link.failure_);
    if (CancellationRequested()) return WasCancelled();
    if (!hurry || receiving_) {
      heard_.wait_for(lock, milliseconds(2));
    } else {
      TakeMessage(lock, /*wait=*/true);
    }
  }
  return absl::OkStatus();
}

bool Client::TakeMessage(std::unique_lock<std::mutex>& lock, bool wait) {
  if (closed_ || std::exchange(receiving_, true)) return false;
  lock.unlock();
  std::optional<Message> message = transport_.Receive(wait);
  lock.lock();
  receiving_ = false;
  if (message.has_value()) links_[message->from - 1].Hear(std::move(message->bytes));
  heard_.notify_all();
  return message.has_value();
}

void Client::Work() {
  for (std::unique_lock lock(mutex_); !closed_; wake_.wait_for(lock, microseconds(resting_ ? 50'000 : 500))) {
    while (TakeMessage(lock, /*wait=*/false)) {
    }
    resting_ = true;
    for (Link& link : links_) {
      link.CheckHeartbeat();
      if (link.failure_.ok() && link.unfinished_.empty()) {
        link.AppendFrees();
        link.Flush();
      }
      resting_ &= link.unfinished_.empty();
    }
  }
}

}  // namespace spool::internal::remote
