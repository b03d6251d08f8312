#include <spool/abstract/error.h>
#include <spool/abstract/tensors/future_handle.h>
#include <spool/base/message.h>
#include <spool/devices/async/queued_op.h>
#include <spool/devices/custom/parallel_handle.h>
#include <spool/devices/parallel_device.h>
#include <spool/devices/ranks/component_ranks.h>
#include <spool/devices/registry.h>
#include <spool/ops/cast.h>

#include <algorithm>
#include <utility>

namespace spool {

using internal::ParallelHandle;
using internal::TensorList;

absl::StatusOr<std::unique_ptr<ParallelDevice>> ParallelDevice::Create(Device name, std::vector<Device> components,
                                                                       const ParallelOptions& options) {
  const auto refuse = [](const auto&... why) { return ReportError(internal::Invalid("ParallelDevice: ", why...)); };
  if (components.empty()) return refuse("needs at least one component");
  for (const Device component : components) {
    if (internal::FindKnownDevice(component) == nullptr) return refuse("there is no device \"", component.name(), "\"");
  }
  std::unique_ptr<ParallelDevice> device(new ParallelDevice(name, std::move(components), options));
  SPOOL_RETURN_IF_ERROR(AddDevice(*device));
  return device;
}

ParallelDevice::ParallelDevice(Device name, std::vector<Device> components, const ParallelOptions& options)
    : CustomDevice(kKind, name),
      components_(std::move(components)),
      async_(options.async),
      ranks_(std::make_shared<internal::ComponentRanks>(name, components_, options)),
      communicator_(ranks_) {
  while (queues_.size() < components_.size()) {
    queues_.push_back(std::make_unique<internal::WorkQueue>(std::max(options.max_in_flight, 1)));
  }
}

ParallelDevice::~ParallelDevice() { Wait(); }

void ParallelDevice::Wait() {
  for (const auto& queue : queues_) queue->Wait().IgnoreError();
}

absl::Status ParallelDevice::CheckIsOwn(const Tensor& x) const {
  const auto* handle = dyn_cast<ParallelHandle>(x.handle());
  if (handle != nullptr && std::ranges::equal(handle->parts(), components_, {}, &Tensor::device))
    return absl::OkStatus();
  return internal::Invalid(x, " belongs to an earlier device that was called ", device().name());
}

OperationPtr ParallelDevice::PartOf(const AbstractOperation& op, size_t component) const {
  OperationPtr part = parent().CreateOperation();
  part->ResetLike(op);
  part->PlaceOn(components_[component]);
  for (int i = 0; i < op.num_inputs(); ++i) {
    const auto* handle = dyn_cast<ParallelHandle>(op.input(i).handle());
    part->AddInput(handle != nullptr ? handle->parts()[component] : op.input(i));
  }
  return part;
}

absl::Status ParallelDevice::StartParts(const AbstractOperation& op, absl::Span<TensorList> results) {
  const CancellationToken failure = internal::FailureToken();
  const CancellationScope tied(failure);
  for (size_t i = 0; i < results.size(); ++i) {
    const absl::Status started = QueueOp(*queues_[i], PartOf(op, i), absl::MakeSpan(results[i]), &failure);
    if (started.ok()) continue;
    failure.Cancel();
    return {started.code(), internal::Text(started.message(), " (on ", components_[i].name(), ")")};
  }
  return absl::OkStatus();
}

// A collective only copies its inputs before it returns, so this thread can start it on every component. That keeps the
// collectives in order, and no component is left waiting for one whose input has failed.
absl::Status ParallelDevice::StartCollective(const AbstractOperation& op, absl::Span<TensorList> results) {
  for (int i = 0; i < op.num_inputs(); ++i) SPOOL_RETURN_IF_ERROR(op.input(i).status());
  const std::lock_guard lock(ranks_->mutex());
  const bool among_components = op.attr(attr::kRanks) == ranks_;
  if (among_components) SPOOL_RETURN_IF_ERROR(ranks_->Connect(queues_));
  for (size_t i = 0; i < results.size(); ++i) {
    const OperationPtr part = PartOf(op, i);
    if (among_components) part->SetAttr(attr::kRanks, ranks_->member(i).ranks());
    if (absl::Status started = part->Execute(absl::MakeSpan(results[i])); !started.ok()) {
      internal::AbandonResources(part->attrs(), started);
      return started;
    }
  }
  return absl::OkStatus();
}

absl::Status ParallelDevice::Execute(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (const absl::Status own = op.input(i).device() ? CheckIsOwn(op.input(i)) : absl::OkStatus(); !own.ok())
      return op.Blame(own);
  }
  const bool collective = op.attrs().Find(attr::kRanks) != nullptr;
  internal::PooledVector<TensorList> results(components_.size(), TensorList(outputs.size()));
  const absl::Status started =
      collective ? StartCollective(op, absl::MakeSpan(results)) : StartParts(op, absl::MakeSpan(results));

  for (size_t output = 0; output < outputs.size(); ++output) {
    TensorList parts;
    for (TensorList& of_component : results) {
      if (of_component[output].defined()) parts.push_back(std::move(of_component[output]));
    }
    if (!started.ok() || (!async_ && !collective) || std::ranges::any_of(parts, CarriesError)) {
      absl::Status joined = internal::JoinParts(parts);
      SPOOL_RETURN_IF_ERROR(started);
      // The error handler has seen it on the component.
      if (!joined.ok()) return op.PassOn(MakeTensor<ErrorHandle>(std::move(joined), /*seen=*/false), outputs);
    }
    absl::StatusOr<Tensor> whole = ParallelHandle::Make(device(), std::move(parts));
    if (!whole.ok()) return op.Blame(whole.status());
    outputs[output] = *std::move(whole);
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> ParallelDevice::CopyIn(const Tensor& x) {
  TensorList parts;
  for (const Device component : components_) {
    if (CarriesError(parts.emplace_back(ToDevice(x, component)))) return parts.back();
  }
  return ParallelHandle::Make(device(), std::move(parts));
}

absl::StatusOr<Tensor> ParallelDevice::CopyOut(const Tensor& x, Device destination) {
  SPOOL_RETURN_IF_ERROR(CheckIsOwn(x));
  if (internal::IsRagged(x)) return internal::RaggedError(x);
  internal::PooledVector<char> compared(x.size() * SizeOf(x.dtype()));
  SPOOL_RETURN_IF_ERROR(x.handle()->CopyToHost(compared.data()));
  return ToDevice(cast<ParallelHandle>(x.handle())->parts()[0], destination);
}

absl::StatusOr<Tensor> ParallelDevice::Pack(absl::Span<const Tensor> parts) {
  if (!std::ranges::equal(parts, components_, {}, &Tensor::device))
    return internal::Invalid("needs a part on each component");
  return ParallelHandle::Make(device(), {parts.begin(), parts.end()});
}

absl::StatusOr<Tensor> ParallelDevice::Part(const Tensor& x, int index) {
  SPOOL_RETURN_IF_ERROR(CheckIsOwn(x));
  if (index < 0 || index >= std::ssize(components_)) return internal::Invalid("there is no part ", index);
  if (absl::Status joined = x.status(); !joined.ok()) return MakeTensor<ErrorHandle>(std::move(joined), /*seen=*/false);
  return internal::Awaited(cast<ParallelHandle>(x.handle())->parts()[index]);
}

}  // namespace spool
