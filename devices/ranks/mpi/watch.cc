#include <spool/devices/ranks/mpi/watch.h>

#include <algorithm>
#include <cstring>

namespace spool::internal::mpi {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kTag = 0;
constexpr std::chrono::milliseconds kNap(10);

struct LiveWatches {
  // It is never destroyed, since static communicators outlast it.
  static LiveWatches& Get() {
    static auto* const live = new LiveWatches;
    return *live;
  }

  std::mutex mutex;
  std::vector<Watch*> all;
};

}  // namespace

Watch::Watch(MPI_Comm group, int rank, int size, std::chrono::milliseconds timeout)
    : group_(group), rank_(rank), timeout_(timeout), peers_(size), dropped_(size), thread_([this] { Work(); }) {
  const std::lock_guard lock(LiveWatches::Get().mutex);
  LiveWatches::Get().all.push_back(this);
}

Watch::~Watch() {
  {
    const std::lock_guard lock(LiveWatches::Get().mutex);
    std::erase(LiveWatches::Get().all, this);
  }
  std::unique_lock lock(mutex_);
  // The last words get a moment to go out.
  for (int naps = 0; naps < 100 && !sending_.empty(); ++naps) wake_.wait_for(lock, kNap);
  stopping_ = true;
  lock.unlock();
  wake_.notify_all();
  thread_.join();
  // MPI may still read what is unsent.
  if (!sending_.empty()) new std::list(std::move(sending_));
}

void Watch::CountExchange() {
  const std::lock_guard lock(mutex_);
  ++peers_[rank_].started;
}

void Watch::Ping(int rank) {
  const std::lock_guard lock(mutex_);
  if (rank == rank_) peers_[rank].heard = Clock::now();
  if (rank != rank_ && !peers_[rank].left) Send(Subject::kPing, rank);
}

void Watch::Drop(int rank) {
  const std::lock_guard lock(mutex_);
  if (peers_[rank].left) return;
  peers_[rank].left = dropped_[rank] = true;
  SkipFinalize();
}

std::vector<Peer> Watch::peers() const {
  const std::lock_guard lock(mutex_);
  return peers_;
}

void Watch::Abort(const std::string& cause) {
  const std::lock_guard lock(mutex_);
  if (!failure_.empty()) return;
  failure_ = cause;
  SkipFinalize();
  SendToAll(Subject::kAbort);
}

std::string Watch::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

bool Watch::Leave() {
  std::unique_lock lock(mutex_);
  AnnounceLeaving();
  if (!left_together_.has_value()) left_together_ = AwaitOthers(lock);
  return *left_together_;
}

void Watch::LeaveAll() {
  const std::lock_guard live(LiveWatches::Get().mutex);
  // Another rank may be waiting for this one in any of them.
  for (Watch* watch : LiveWatches::Get().all) {
    const std::lock_guard lock(watch->mutex_);
    watch->AnnounceLeaving();
  }
  for (Watch* watch : LiveWatches::Get().all) {
    if (!watch->Leave()) SkipFinalize();
  }
}

void Watch::AnnounceLeaving() {
  if (!std::exchange(peers_[rank_].left, true) && failure_.empty()) SendToAll(Subject::kLeaving);
}

bool Watch::AwaitOthers(std::unique_lock<std::mutex>& lock) {
  // Answers to the announcement may have come already.
  SendToAll(Subject::kPing);
  for (Clock::time_point pinged = Clock::now(); failure_.empty() && !HasEnded(); wake_.wait_for(lock, kNap)) {
    if (std::ranges::all_of(peers_, &Peer::left)) return std::count(dropped_.begin(), dropped_.end(), true) == 0;
    const Clock::duration waited = Clock::now() - pinged;
    if (std::ranges::all_of(peers_, [&](const Peer& peer) { return peer.left || peer.heard >= pinged; })) {
      if (waited < std::chrono::seconds(1)) continue;
      pinged = Clock::now();
      SendToAll(Subject::kPing);
    } else if (std::chrono::duration_cast<std::chrono::milliseconds>(waited) > timeout_) {
      break;
    }
  }
  return false;
}

void Watch::Send(Subject subject, int to) {
  Sending& sending = sending_.emplace_back(Sending{{subject, peers_[rank_].started, {}}});
  failure_.copy(sending.message.cause, sizeof(Notice::cause) - 1);
  // A rank that cannot be reached shows as one that does not answer.
  SPOOL_MPI(MPI_Isend, &sending.message, sizeof(Notice), MPI_BYTE, to, kTag, group_, &sending.request).IgnoreError();
}

void Watch::SendToAll(Subject subject) {
  for (int to = 0; to < std::ssize(peers_); ++to) {
    if (to != rank_ && !dropped_[to] && (subject != Subject::kPing || !peers_[to].left)) Send(subject, to);
  }
}

bool Watch::ReceiveOne() {
  int arrived = 0;
  MPI_Status from;
  if (!SPOOL_MPI(MPI_Iprobe, MPI_ANY_SOURCE, kTag, group_, &arrived, &from).ok() || arrived == 0) return false;
  Notice message;
  if (!SPOOL_MPI(MPI_Recv, &message, sizeof(message), MPI_BYTE, from.MPI_SOURCE, kTag, group_, &from).ok())
    return false;

  Peer& peer = peers_[from.MPI_SOURCE];
  peer = {Clock::now(), message.started, peer.left || message.subject == Subject::kLeaving};
  // One that leaves wants to know that this rank is alive, as one that pings does.
  const bool asks = message.subject == Subject::kPing || message.subject == Subject::kLeaving;
  if (asks && !peers_[rank_].left) Send(Subject::kAnswer, from.MPI_SOURCE);
  if (message.subject == Subject::kAbort && failure_.empty()) {
    failure_.assign(message.cause, strnlen(message.cause, sizeof(message.cause)));
    SkipFinalize();
  }
  return true;
}

void Watch::Work() {
  for (std::unique_lock lock(mutex_); !stopping_; wake_.wait_for(lock, kNap)) {
    while (ReceiveOne()) {
    }
    sending_.remove_if([](Sending& sending) {
      int sent = 0;
      return !SPOOL_MPI(MPI_Test, &sending.request, &sent, MPI_STATUS_IGNORE).ok() || sent != 0;
    });
  }
}

}  // namespace spool::internal::mpi
