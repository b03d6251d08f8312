// ComponentRanks: the communicator of a parallel device, which stands for one on each component.
#pragma once

#include <spool/devices/async/work_queue.h>
#include <spool/devices/parallel_device.h>
#include <spool/devices/ranks/ranks.h>

#include <memory>
#include <mutex>
#include <vector>

namespace spool::internal {

class ComponentRanks final : public Ranks {
 public:
  static constexpr Kind kKind{"ComponentRanks", &Ranks::kKind};

  ComponentRanks(Device device, std::vector<Device> components, ParallelOptions options);

  std::string Describe() const override;
  // One thread starts a collective on all the components or on none, so nobody is left waiting.
  void Abandon(const absl::Status&) override {}
  int rank() const override { return 0; }
  int size() const override { return static_cast<int>(components_.size()); }
  Tensor RankTensor() const override;
  Device home() const override { return device_; }
  absl::Status status() const override { return absl::OkStatus(); }
  void Abort(const std::string& reason) override;
  absl::Status CheckHealth(std::chrono::milliseconds) override { return absl::OkStatus(); }

  // The other two need it held.
  std::mutex& mutex() { return mutex_; }
  // Connects the components, on their threads, unless they have a sound connection.
  absl::Status Connect(absl::Span<const std::unique_ptr<WorkQueue>> threads);
  const Communicator& member(size_t component) const { return members_[component]; }

 private:
  Device device_;
  std::vector<Device> components_;
  ParallelOptions options_;
  std::mutex mutex_;
  std::vector<Communicator> members_;
};

}  // namespace spool::internal
