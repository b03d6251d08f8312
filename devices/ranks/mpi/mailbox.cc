#include <spool/devices/ranks/mpi/mailbox.h>

#include <algorithm>

namespace spool::internal::mpi {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr int kMailTag = 1;
// A piece of just this size is followed by another.
constexpr size_t kPieceBytes = size_t{1} << 30;

// A request that has failed counts as finished. Its rank then shows as one that does not answer.
bool HasFinished(MPI_Request& request) {
  int finished = 0;
  return !SPOOL_MPI(MPI_Test, &request, &finished, MPI_STATUS_IGNORE).ok() || finished != 0;
}

}  // namespace

Mailbox::~Mailbox() {
  std::unique_lock lock(mutex_);
  // The last messages get a moment to go out.
  for (int naps = 0; naps < 100 && busy(); ++naps) wake_.wait_for(lock, milliseconds(10));
  stopping_ = true;
  lock.unlock();
  wake_.notify_all();
  if (thread_.joinable()) thread_.join();
  // MPI may still touch the rest.
  if (busy()) new std::pair(std::move(outgoing_), std::move(senders_));
}

void Mailbox::Send(int to, std::string bytes) {
  const std::lock_guard lock(mutex_);
  Start();
  last_message_ = Clock::now();
  Outgoing& message = outgoing_.emplace_back(Outgoing{std::move(bytes)});
  for (size_t start = 0; start <= message.bytes.size(); start += kPieceBytes) {
    const auto count = static_cast<int>(std::min(kPieceBytes, message.bytes.size() - start));
    MPI_Request& request = message.pieces.emplace_back(MPI_REQUEST_NULL);
    SPOOL_MPI(MPI_Isend, message.bytes.data() + start, count, MPI_BYTE, to, kMailTag, group_, &request).IgnoreError();
  }
  if (std::ranges::all_of(message.pieces, HasFinished)) return outgoing_.pop_back();
  wake_.notify_all();
}

std::optional<Message> Mailbox::Receive(bool wait) {
  const Clock::time_point until = Clock::now() + milliseconds(wait ? 1 : 0);
  std::unique_lock lock(mutex_);
  Start();
  for (;; lock.lock()) {
    if (arrived_.empty()) Progress();
    if (!arrived_.empty()) break;
    const Clock::time_point now = Clock::now();
    if (now >= until) return std::nullopt;
    // An answer mostly comes soon, and the shortest sleep would double its time.
    const Clock::duration idle = moving() ? Clock::duration() : now - last_message_;
    lock.unlock();
    if (idle < milliseconds(5)) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<Clock::duration>(idle / 100, milliseconds(1)));
    }
  }
  Message message = std::move(arrived_.front());
  arrived_.pop_front();
  return message;
}

void Mailbox::Start() {
  if (!thread_.joinable()) thread_ = std::thread([this] { Work(); });
}

void Mailbox::Progress() {
  outgoing_.remove_if([](Outgoing& message) { return std::ranges::all_of(message.pieces, HasFinished); });
  int found = 0;
  MPI_Message handle = MPI_MESSAGE_NULL;
  MPI_Status envelope;
  while (SPOOL_MPI(MPI_Improbe, MPI_ANY_SOURCE, kMailTag, group_, &found, &handle, &envelope).ok() && found != 0) {
    int count = 0;
    MPI_Get_count(&envelope, MPI_BYTE, &count);
    last_message_ = Clock::now();
    Piece& piece = senders_[envelope.MPI_SOURCE].pieces.emplace_back(Piece{std::string(count, '\0')});
    SPOOL_MPI(MPI_Imrecv, piece.bytes.data(), count, MPI_BYTE, &handle, &piece.request).IgnoreError();
  }
  for (auto& [from, sender] : senders_) Collect(from, sender);
}

void Mailbox::Collect(int from, Sender& sender) {
  for (; !sender.pieces.empty(); sender.pieces.pop_front()) {
    Piece& piece = sender.pieces.front();
    // One that has failed stays, since the messages after it would make no sense.
    if (piece.failed) return;
    int finished = 0;
    piece.failed = !SPOOL_MPI(MPI_Test, &piece.request, &finished, MPI_STATUS_IGNORE).ok();
    if (piece.failed || finished == 0) return;
    const bool last = piece.bytes.size() < kPieceBytes;
    sender.joined = sender.joined.empty() ? std::move(piece.bytes) : std::move(sender.joined) + piece.bytes;
    if (last) arrived_.push_back({from, std::exchange(sender.joined, {})});
    last_message_ = Clock::now();
  }
}

bool Mailbox::busy() const {
  return !outgoing_.empty() ||
         std::ranges::any_of(senders_, [](const auto& sender) { return !sender.second.pieces.empty(); });
}

void Mailbox::Work() {
  for (std::unique_lock lock(mutex_); !stopping_; wake_.wait_for(lock, microseconds(moving() ? 100 : 5000))) Progress();
}

}  // namespace spool::internal::mpi
