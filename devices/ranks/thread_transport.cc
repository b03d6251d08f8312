// The transport between threads of one process. The last rank to arrive does the work of all.
#include <spool/abstract/strided_handle.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/devices/communicator.h>
#include <spool/devices/ranks/transport.h>

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <mutex>
#include <optional>

namespace spool {
namespace {

using internal::Exchange;
using internal::Peer;
char* BytesOf(const Tensor& tensor) { return static_cast<char*>(internal::ArrayOf(tensor).data()); }

void CopyElements(const Tensor& from, int64_t first, int64_t count, const Tensor& to, int64_t at) {
  const int64_t width = SizeOf(from.dtype());
  std::memmove(BytesOf(to) + at * width, BytesOf(from) + first * width, count * width);
}

void AddInto(const Tensor& sum, const Tensor& term) {
  internal::WithArithmeticType(sum.dtype(), [&]<class T>(T) {
    auto* to = reinterpret_cast<T*>(BytesOf(sum));
    const auto* from = reinterpret_cast<const T*>(BytesOf(term));
    for (int64_t i = 0, count = sum.size(); i < count; ++i) to[i] = static_cast<T>(to[i] + from[i]);
  });
}

void CarryOut(const std::vector<std::optional<Exchange>>& all) {
  using enum Exchange::Pattern;
  const Exchange& first = *all[0];
  const int64_t count = first.input.size();
  if (first.pattern == kAllReduce || first.pattern == kReduceScatter) {
    for (size_t rank = 1; rank < all.size(); ++rank) AddInto(first.input, all[rank]->input);
  }
  for (int64_t rank = 0; rank < std::ssize(all); ++rank) {
    const Tensor& output = all[rank]->output;
    switch (first.pattern) {
      case kAllReduce: CopyElements(first.input, 0, count, output, 0); break;
      case kBroadcast: CopyElements(all[first.root]->input, 0, count, output, 0); break;
      case kReduceScatter: CopyElements(first.input, rank * output.size(), output.size(), output, 0); break;
      case kAllGather:
        for (int64_t from = 0; from < std::ssize(all); ++from)
          CopyElements(all[from]->input, 0, count, output, from * count);
    }
  }
}

struct Inbox {
  std::condition_variable arrived;
  std::deque<internal::Message> messages;
};

struct Hub {
  explicit Hub(int size) : peers(size), waiting(size), inboxes(size) {}

  std::mutex mutex;
  std::condition_variable changed;
  std::vector<Peer> peers;
  std::vector<std::optional<Exchange>> waiting;
  std::vector<Inbox> inboxes;
  int64_t finished = 0;
  std::string failure;
};

class ThreadTransport final : public internal::Transport {
 public:
  ThreadTransport(std::shared_ptr<Hub> hub, int rank) : hub_(std::move(hub)), rank_(rank) {}

  ~ThreadTransport() override {
    const std::lock_guard lock(hub_->mutex);
    hub_->peers[rank_].left = true;
  }

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(hub_->peers.size()); }

  absl::Status Start(const Exchange& exchange) override {
    const std::lock_guard lock(hub_->mutex);
    ++hub_->peers[rank_].started;
    hub_->waiting[rank_] = exchange;
    if (!hub_->failure.empty() || !std::ranges::all_of(hub_->waiting, [](const auto& its) { return its.has_value(); }))
      return absl::OkStatus();
    CarryOut(hub_->waiting);
    std::ranges::fill(hub_->waiting, std::nullopt);
    ++hub_->finished;
    hub_->changed.notify_all();
    return absl::OkStatus();
  }

  absl::StatusOr<bool> Poll() override {
    std::unique_lock lock(hub_->mutex);
    return hub_->changed.wait_for(lock, std::chrono::milliseconds(2),
                                  [&] { return hub_->finished == hub_->peers[rank_].started; });
  }

  void Send(int to, std::string bytes) override {
    const std::lock_guard lock(hub_->mutex);
    hub_->inboxes[to].messages.push_back({rank_, std::move(bytes)});
    hub_->inboxes[to].arrived.notify_all();
  }

  std::optional<internal::Message> Receive(bool wait) override {
    std::unique_lock lock(hub_->mutex);
    Inbox& inbox = hub_->inboxes[rank_];
    if (wait && inbox.messages.empty()) inbox.arrived.wait_for(lock, std::chrono::milliseconds(2));
    if (inbox.messages.empty()) return std::nullopt;
    internal::Message message = std::move(inbox.messages.front());
    inbox.messages.pop_front();
    return message;
  }

  // A thread is as alive as its process.
  void Ping(int rank) override {
    const std::lock_guard lock(hub_->mutex);
    hub_->peers[rank].heard = std::chrono::steady_clock::now();
  }

  std::vector<Peer> peers() const override {
    const std::lock_guard lock(hub_->mutex);
    return hub_->peers;
  }

  void Abort(const std::string& cause) override {
    const std::lock_guard lock(hub_->mutex);
    if (hub_->failure.empty()) hub_->failure = cause;
  }

  std::string failure() const override {
    const std::lock_guard lock(hub_->mutex);
    return hub_->failure;
  }

 private:
  std::shared_ptr<Hub> hub_;
  int rank_;
};

}  // namespace

std::vector<Communicator> ConnectThreads(int size, const CommunicatorOptions& options) {
  const auto hub = std::make_shared<Hub>(std::max(size, 0));
  std::vector<Communicator> communicators;
  for (int rank = 0; rank < size; ++rank)
    communicators.emplace_back(std::make_unique<ThreadTransport>(hub, rank), options);
  return communicators;
}

}  // namespace spool
