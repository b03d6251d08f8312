// The transport over MPI's non-blocking collectives.
#include <spool/abstract/error.h>
#include <spool/abstract/strided_handle.h>
#include <spool/base/message.h>
#include <spool/devices/mpi.h>
#include <spool/devices/ranks/mpi/mailbox.h>
#include <spool/devices/ranks/mpi/watch.h>

#include <climits>
#include <optional>
#include <thread>

namespace spool {
namespace internal::mpi {
namespace {

using Clock = std::chrono::steady_clock;

// Sums go by value, and the rest by their bits.
MPI_Datatype TypeFor(DType dtype) {
  if (dtype == DType::kF32) return MPI_FLOAT;
  if (dtype == DType::kF64) return MPI_DOUBLE;
  if (SizeOf(dtype) == 1) return MPI_UINT8_T;
  if (SizeOf(dtype) == 2) return MPI_UINT16_T;
  return SizeOf(dtype) == 4 ? MPI_UINT32_T : MPI_UINT64_T;
}

// Whether `request` has finished. MPI moves data only while it is being asked, so this asks for a while. In between it
// gives way to the thread that computes, and it sleeps once the request is old enough to be waiting for a slow rank.
absl::StatusOr<bool> Finishes(MPI_Request& request, Clock::time_point started) {
  const Clock::time_point until = Clock::now() + std::chrono::milliseconds(1);
  for (Clock::time_point now = Clock::now(); now < until; now = Clock::now()) {
    for (int tries = 0; tries < 8; ++tries) {
      int finished = 0;
      SPOOL_RETURN_IF_ERROR(SPOOL_MPI(MPI_Test, &request, &finished, MPI_STATUS_IGNORE));
      if (finished != 0) return true;
    }
    const bool fresh = now < started + std::chrono::milliseconds(1);
    fresh ? std::this_thread::yield() : std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  return false;
}

class MpiTransport final : public Transport {
 public:
  MpiTransport(MPI_Comm group, int rank, int size, std::chrono::milliseconds timeout)
      : group_(group), rank_(rank), size_(size), watch_(std::in_place, group, rank, size, timeout), mailbox_(group) {}

  ~MpiTransport() override {
    const bool together = watch_->Leave();
    mailbox_.reset();
    watch_.reset();
    // A collective cannot be withdrawn, so MPI may yet write to its tensors.
    if (request_ != MPI_REQUEST_NULL) new Exchange(*std::move(exchange_));
    together ? SPOOL_MPI(MPI_Comm_free, &group_).IgnoreError() : SkipFinalize();
  }

  absl::Status Start(const Exchange& exchange) override {
    if (exchange.input.size() > INT_MAX)
      return absl::OutOfRangeError(internal::Text("MPI cannot count the elements of ", exchange.input));
    exchange_ = exchange;
    started_ = Clock::now();
    watch_->CountExchange();
    void* in = internal::ArrayOf(exchange.input).data();
    void* out = internal::ArrayOf(exchange.output).data();
    const auto count = static_cast<int>(std::min(exchange.input.size(), exchange.output.size()));
    MPI_Datatype type = TypeFor(exchange.input.dtype());
    switch (exchange.pattern) {
      using enum Exchange::Pattern;
      case kAllReduce: return SPOOL_MPI(MPI_Iallreduce, MPI_IN_PLACE, out, count, type, MPI_SUM, group_, &request_);
      case kBroadcast: return SPOOL_MPI(MPI_Ibcast, out, count, type, exchange.root, group_, &request_);
      case kAllGather: return SPOOL_MPI(MPI_Iallgather, in, count, type, out, count, type, group_, &request_);
      case kReduceScatter: break;
    }
    return SPOOL_MPI(MPI_Ireduce_scatter_block, in, out, count, type, MPI_SUM, group_, &request_);
  }

  absl::StatusOr<bool> Poll() override {
    absl::StatusOr<bool> finished = Finishes(request_, started_);
    if (finished.value_or(false)) exchange_.reset();
    return finished;
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  void Send(int to, std::string bytes) override { mailbox_->Send(to, std::move(bytes)); }
  std::optional<Message> Receive(bool wait) override { return mailbox_->Receive(wait); }
  void Ping(int rank) override { watch_->Ping(rank); }
  void Drop(int rank) override { watch_->Drop(rank); }
  std::vector<Peer> peers() const override { return watch_->peers(); }
  void Abort(const std::string& cause) override { watch_->Abort(cause); }
  std::string failure() const override { return watch_->failure(); }

 private:
  MPI_Comm group_;
  int rank_;
  int size_;
  std::optional<Watch> watch_;
  std::optional<Mailbox> mailbox_;
  MPI_Request request_ = MPI_REQUEST_NULL;
  std::optional<Exchange> exchange_;
  Clock::time_point started_;
};

absl::StatusOr<Communicator> Connect(MPI_Comm group, const CommunicatorOptions& options) {
  SPOOL_RETURN_IF_ERROR(Start());
  if (group == MPI_COMM_NULL) return internal::Invalid("the group is MPI_COMM_NULL");
  // A copy keeps Spool's messages apart from the program's own.
  auto own = std::make_unique<MPI_Comm>();
  MPI_Request request = MPI_REQUEST_NULL;
  SPOOL_RETURN_IF_ERROR(SPOOL_MPI(MPI_Comm_idup, group, own.get(), &request));
  for (const Clock::time_point start = Clock::now();;) {
    const absl::StatusOr<bool> finished = Finishes(request, start);
    if (finished.value_or(false)) break;
    if (finished.ok() && std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - start) < options.timeout)
      continue;
    // MPI may yet write to it.
    static_cast<void>(own.release());
    SkipFinalize();
    return finished.ok() ? absl::DeadlineExceededError("not every rank has called it in time") : finished.status();
  }
  int rank = 0;
  int size = 0;
  SPOOL_RETURN_IF_ERROR(SPOOL_MPI(MPI_Comm_set_errhandler, *own, MPI_ERRORS_RETURN));
  SPOOL_RETURN_IF_ERROR(SPOOL_MPI(MPI_Comm_rank, *own, &rank));
  SPOOL_RETURN_IF_ERROR(SPOOL_MPI(MPI_Comm_size, *own, &size));
  return Communicator(std::make_unique<MpiTransport>(*own, rank, size, options.timeout), options);
}

}  // namespace
}  // namespace internal::mpi

absl::StatusOr<Communicator> ConnectMpi(MPI_Comm group, const CommunicatorOptions& options) {
  absl::StatusOr<Communicator> connected = internal::mpi::Connect(group, options);
  return connected.ok() ? std::move(connected) : ReportError(internal::Prefixed("ConnectMpi", connected.status()));
}

absl::StatusOr<Communicator> ConnectMpi(const CommunicatorOptions& options) {
  absl::StatusOr<Communicator> world = internal::mpi::IsWanted() ? ConnectMpi(MPI_COMM_WORLD, options) : Communicator();
  const absl::Status alone = world.ok() && world->size() == 1 ? internal::mpi::CheckMayBeAlone() : absl::OkStatus();
  return alone.ok() ? std::move(world) : ReportError(internal::Prefixed("ConnectMpi", alone));
}

}  // namespace spool
