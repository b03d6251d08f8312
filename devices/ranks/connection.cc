#include <spool/abstract/context.h>
#include <spool/abstract/strided_handle.h>
#include <spool/base/message.h>
#include <spool/devices/default_context.h>
#include <spool/devices/ranks/connection.h>

#include <absl/strings/str_join.h>

#include <algorithm>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

namespace spool::internal {
namespace {

using Pattern = Exchange::Pattern;

// FNV-1a, cut so that the sum over any number of ranks fits in an i64.
int64_t Fingerprint(std::string_view text) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char c : text) hash = (hash ^ static_cast<uint8_t>(c)) * 0x100000001B3;
  return static_cast<int64_t>(hash >> 24);
}

// "rank 1 does not answer", or "ranks 1, 2 do not answer". Empty if `chosen` holds for none.
template <class Chosen>
std::string Sentence(const std::vector<Peer>& peers, Chosen chosen, const char* of_one, const char* of_several) {
  constexpr size_t kMaxNamed = 16;
  std::vector<std::string> named;
  size_t count = 0;
  for (size_t rank = 0; rank < peers.size(); ++rank) {
    if (chosen(peers[rank]) && ++count <= kMaxNamed) named.push_back(Text(rank));
  }
  if (count > kMaxNamed) named.push_back(Text("and ", count - kMaxNamed, " more"));
  if (count == 0) return "";
  return Text(count == 1 ? "rank " : "ranks ", absl::StrJoin(named, ", "), " ", count == 1 ? of_one : of_several);
}

std::string Silent(const std::vector<Peer>& peers, std::chrono::steady_clock::time_point pinged) {
  return Sentence(
      peers, [&](const Peer& peer) { return peer.left || peer.heard < pinged; }, "does not answer", "do not answer");
}

// So far ahead that it never comes, and yet can be added to the clock.
std::chrono::milliseconds Bounded(std::chrono::milliseconds timeout) {
  return std::clamp<std::chrono::milliseconds>(timeout, {}, std::chrono::years(100));
}

}  // namespace

Connection::Connection(std::unique_ptr<Transport> transport, std::chrono::milliseconds timeout)
    : Ranks(kKind), transport_(std::move(transport)), timeout_(Bounded(timeout)) {}

std::string Connection::Describe() const { return Text("rank ", rank(), " of ", size()); }

void Connection::Abandon(const absl::Status& cause) {
  if (!IsUnanimous(cause)) transport_->Abort(Text("rank ", rank(), " failed: ", cause.message()));
}

void Connection::Abort(const std::string& reason) { transport_->Abort(Text("rank ", rank(), " aborted: ", reason)); }

Tensor Connection::RankTensor() const { return Immediate(rank(), DType::kI64); }

absl::Status Connection::status() const {
  const std::string cause = transport_->failure();
  return cause.empty() ? absl::OkStatus() : absl::AbortedError(cause);
}

void Connection::PingAll() {
  for (int other = 0; other < size(); ++other) transport_->Ping(other);
}

absl::Status Connection::CheckHealth(std::chrono::milliseconds timeout) {
  const Clock::time_point pinged = Clock::now();
  PingAll();
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    const std::vector<Peer> peers = transport_->peers();
    const auto may_yet_answer = [&](const Peer& peer) { return !peer.left && peer.heard < pinged; };
    if (std::ranges::any_of(peers, may_yet_answer) && Clock::now() < pinged + Bounded(timeout)) continue;
    const std::string silent = Silent(peers, pinged);
    return silent.empty() ? absl::OkStatus() : absl::UnavailableError("CheckHealth: " + silent);
  }
}

absl::Status Connection::Attach(Device device, std::unique_ptr<Carrier> carrier) {
  if (carrier_ != nullptr) return absl::AlreadyExistsError(Text("it has a link for ", carried_.name(), " already"));
  SPOOL_RETURN_IF_ERROR(Await(*carrier, Clock::now() + timeout_));
  carried_ = device;
  carrier_ = std::move(carrier);
  return absl::OkStatus();
}

absl::Status Connection::Run(const std::string& description, const Exchange& exchange) {
  const Clock::time_point deadline = Clock::now() + timeout_;
  const bool on_host = exchange.input.device() == Device::Cpu();
  absl::Status done = Agree(on_host ? description : description + " between GPUs", deadline);
  if (done.ok() && exchange.input.size() > 0) done = Carry(on_host ? *transport_ : *carrier_, exchange, deadline);
  if (absl::IsCancelled(done)) Abort("it was cancelled");
  if (!done.ok()) transport_->Abort(std::string(done.message()));
  return done;
}

absl::Status Connection::Agree(const std::string& description, Clock::time_point deadline) {
  const int64_t own = Fingerprint(description);
  const absl::StatusOr<Tensor> sum = DefaultCpu().CopyFromHost({DType::kI64, 1}, &own);
  SPOOL_RETURN_IF_ERROR(sum.status());
  SPOOL_RETURN_IF_ERROR(Carry(*transport_, {Pattern::kAllReduce, *sum, *sum}, deadline));
  if (*static_cast<const int64_t*>(ArrayOf(*sum).data()) == own * size()) return absl::OkStatus();

  // Every rank has found the same, so they can still compare notes.
  constexpr int64_t kNoteBytes = 256;
  std::string notes = description.substr(0, kNoteBytes - 1);
  notes.resize(kNoteBytes * size());
  const absl::StatusOr<Tensor> mine = DefaultCpu().CopyFromHost({DType::kU8, kNoteBytes}, notes.data());
  const absl::StatusOr<Tensor> all = DefaultCpu().CopyFromHost({DType::kU8, std::ssize(notes)}, notes.data());
  SPOOL_RETURN_IF_ERROR(mine.status());
  SPOOL_RETURN_IF_ERROR(all.status());
  SPOOL_RETURN_IF_ERROR(Carry(*transport_, {Pattern::kAllGather, *mine, *all}, deadline));
  const auto note = [&](int rank) {
    return std::string_view(static_cast<const char*>(ArrayOf(*all).data()) + rank * kNoteBytes);
  };
  for (int other = 1; other < size(); ++other) {
    if (note(other) != note(0))
      return Invalid("the ranks disagree: rank 0 has ", note(0), ", but rank ", other, " has ", note(other));
  }
  return Invalid("the ranks disagree on the later tensors of ", note(0), "...");
}

absl::Status Connection::Carry(Carrier& carrier, const Exchange& exchange, Clock::time_point deadline) {
  SPOOL_RETURN_IF_ERROR(CancellationRequested() ? WasCancelled() : status());
  absl::Status carried = carrier.Start(exchange);
  if (carried.ok()) carried = Await(carrier, deadline);
  if (!carried.ok()) carrier.GiveUp();
  return carried;
}

absl::Status Connection::Await(Carrier& carrier, Clock::time_point deadline) {
  // The others are asked a little early, so that the error can name the culprit and still be on time.
  const Clock::time_point ping_at = deadline - std::min<Clock::duration>(timeout_ / 4, std::chrono::seconds(5));
  std::optional<Clock::time_point> pinged;
  while (true) {
    // Read first: a rank that has finished its part may fail or leave right afterwards.
    absl::Status trouble = CancellationRequested() ? WasCancelled() : status();
    trouble.Update(CheckNoneHasLeft());
    const absl::StatusOr<bool> finished = carrier.Poll();
    if (finished.value_or(true)) return finished.status();
    SPOOL_RETURN_IF_ERROR(trouble);

    const Clock::time_point now = Clock::now();
    if (now >= ping_at && !pinged.has_value()) {
      pinged = now;
      PingAll();
    } else if (now >= deadline) {
      const std::string who = WhoIsLate(*pinged);
      // A rank that has just given up too, and left, is not to blame.
      SPOOL_RETURN_IF_ERROR(status());
      return absl::DeadlineExceededError(Text("gave up after ", timeout_.count(), " ms: ", who));
    }
  }
}

absl::Status Connection::CheckNoneHasLeft() const {
  const std::vector<Peer> peers = transport_->peers();
  const int64_t started = peers[rank()].started;
  const std::string gone = Sentence(
      peers, [&](const Peer& peer) { return peer.left && peer.started < started; }, "has left", "have left");
  return gone.empty() ? absl::OkStatus() : absl::AbortedError(gone);
}

std::string Connection::WhoIsLate(Clock::time_point pinged) const {
  const std::vector<Peer> peers = transport_->peers();
  std::string who = Silent(peers, pinged);
  if (who.empty()) {
    who = Sentence(
        peers, [&](const Peer& peer) { return peer.started < peers[rank()].started; },
        "is alive, but has not reached this collective", "are alive, but have not reached this collective");
  }
  return who.empty() ? "every rank has reached this collective, but its data has not arrived" : who;
}

}  // namespace spool::internal
