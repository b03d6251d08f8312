#include <spool/abstract/strided_handle.h>
#include <spool/base/message.h>
#include <spool/devices/custom/parallel_handle.h>
#include <spool/devices/ranks/component_ranks.h>

#include <utility>

namespace spool::internal {
namespace {

class ConnectJob final : public WorkQueue::Job {
 public:
  ConnectJob(const ParallelOptions& options, const Communicator& member, Device component)
      : options_(options), member_(member), component_(component) {}

  absl::Status Run(absl::Span<Tensor> values) override {
    values[0] = Immediate(true, DType::kBool);
    return options_.connect(member_, component_);
  }

  void Failed(const absl::Status& error) override { Abandon(member_, error); }

 private:
  const ParallelOptions& options_;
  const Communicator& member_;
  Device component_;
};

}  // namespace

ComponentRanks::ComponentRanks(Device device, std::vector<Device> components, ParallelOptions options)
    : Ranks(kKind), device_(device), components_(std::move(components)), options_(std::move(options)) {}

std::string ComponentRanks::Describe() const { return Text("the components of ", device_.name()); }

Tensor ComponentRanks::RankTensor() const {
  TensorList ranks;
  for (int rank = 0; rank < size(); ++rank) ranks.push_back(Immediate(rank, DType::kI64));
  return Pack(ranks, device_);
}

void ComponentRanks::Abort(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  if (!members_.empty()) members_[0].Abort(reason);
}

absl::Status ComponentRanks::Connect(absl::Span<const std::unique_ptr<WorkQueue>> threads) {
  if (!members_.empty() && members_[0].status().ok()) return absl::OkStatus();
  members_ = ConnectThreads(size(), options_.collectives);
  if (!options_.connect) return absl::OkStatus();

  TensorList done;
  absl::Status started;
  for (int i = 0; i < size() && started.ok(); ++i) {
    started = threads[i]->Push(std::make_unique<ConnectJob>(options_, members_[i], components_[i]),
                               {TensorSpec{DType::kBool, {}}}, components_[i], {&done.emplace_back(), 1});
  }
  if (!started.ok()) internal::Abandon(members_[0], started);
  started.Update(JoinParts(done));
  return started;
}

}  // namespace spool::internal
