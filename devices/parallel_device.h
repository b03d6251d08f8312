// ParallelDevice: several devices as one, on which each op runs on them all.
#pragma once

#include <spool/devices/communicator.h>
#include <spool/devices/custom_device.h>

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <vector>

namespace spool {
namespace internal {

class ComponentRanks;
class WorkQueue;

}  // namespace internal

struct ParallelOptions {
  // Whether an op returns before the components have run it, as in an AsyncContext.
  bool async = false;
  // For each component.
  int max_in_flight = 256;
  // The options of its communicator.
  CommunicatorOptions collectives = {};
  // If set, each component's thread calls it with its own rank and device before the first collective: EnableNccl, say.
  std::function<absl::Status(const Communicator& rank, Device component)> connect = {};
};

// A tensor here has a part on each component, and each component has a thread. Pack joins parts, Unpack gives them
// back, and ToDevice replicates a tensor. Reading a tensor, or copying it out, needs its parts to be the same.
//
// If an op fails on one component, it is cancelled on the others. Its results carry the real error, and the device goes
// on working.
class ParallelDevice final : public CustomDevice {
 public:
  static constexpr Kind kKind{"ParallelDevice", &CustomDevice::kKind};
  static bool classof(const AbstractContext* context) { return &context->kind() == &kKind; }

  // Makes it known as `name`, such as "parallel:0". A component may be a parallel device itself.
  static absl::StatusOr<std::unique_ptr<ParallelDevice>> Create(Device name, std::vector<Device> components,
                                                                const ParallelOptions& options = {});
  // Finishes the queued ops.
  ~ParallelDevice() override;

  // Its ranks are the components. The program speaks for them all, and rank() is 0. A failure does not break it.
  const Communicator& communicator() const { return communicator_; }

  // Returns when every component has run the ops so far. An op's error stays with its results.
  void Wait();

  absl::Status Execute(const AbstractOperation& op, absl::Span<Tensor> outputs) override;
  absl::StatusOr<Tensor> CopyIn(const Tensor& x) override;
  absl::StatusOr<Tensor> CopyOut(const Tensor& x, Device destination) override;
  absl::Span<const Device> components() const override { return components_; }
  absl::StatusOr<Tensor> Pack(absl::Span<const Tensor> parts) override;
  absl::StatusOr<Tensor> Part(const Tensor& x, int index) override;

 private:
  ParallelDevice(Device name, std::vector<Device> components, const ParallelOptions& options);

  // Refuses a tensor of an earlier device of the same name.
  absl::Status CheckIsOwn(const Tensor& x) const;
  // The op as one component is to run it.
  OperationPtr PartOf(const AbstractOperation& op, size_t component) const;
  absl::Status StartParts(const AbstractOperation& op, absl::Span<internal::TensorList> results);
  absl::Status StartCollective(const AbstractOperation& op, absl::Span<internal::TensorList> results);

  std::vector<Device> components_;
  bool async_;
  std::shared_ptr<internal::ComponentRanks> ranks_;
  Communicator communicator_;
  std::vector<std::unique_ptr<internal::WorkQueue>> queues_;
};

}  // namespace spool
