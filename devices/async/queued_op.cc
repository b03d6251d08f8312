#include <spool/abstract/context.h>
#include <spool/backends/device/device_context.h>
#include <spool/base/message.h>
#include <spool/devices/async/queued_op.h>
#include <spool/devices/custom/packing.h>
#include <spool/ops/array/colocate.h>

#include <optional>
#include <utility>

namespace spool::internal {
namespace {

constinit thread_local const CancellationToken* running_ops_token = nullptr;

class OpJob final : public WorkQueue::Job {
 public:
  OpJob(OperationPtr op, const CancellationToken* on_failure) : op_(std::move(op)) {
    if (on_failure != nullptr) on_failure_ = *on_failure;
  }

  ~OpJob() override { running_ops_token = nullptr; }

  absl::Status Run(absl::Span<Tensor> values) override {
    running_ops_token = on_failure_.has_value() ? &*on_failure_ : nullptr;
    // An input's error says more than the cancellation that it may have caused.
    if (const Tensor error = op_->AwaitInputs(); error.defined()) return op_->PassOn(error, values);
    if (CancellationRequested()) return op_->Blame(WasCancelled());
    const ContextScope there(op_->context());
    return op_->Execute(values);
  }

  void Failed(const absl::Status& error) override {
    AbandonResources(op_->attrs(), error);
    if (on_failure_.has_value()) on_failure_->Cancel();
  }

 private:
  OperationPtr op_;
  std::optional<CancellationToken> on_failure_;
};

bool MustRunAtOnce(const AbstractOperation& op) {
  bool ragged = &op.def() == &ops::kPack;
  for (int i = 0; i < op.num_inputs(); ++i) ragged |= IsRagged(op.input(i));
  // A transaction would wait for its ops anyway, and lends its variables' values only to those on its own thread.
  const bool on_variables = op.def().uses_variables() || ambient.transaction != nullptr;
  return ragged || on_variables || op.def().shape_rule == nullptr;
}

}  // namespace

CancellationToken FailureToken() { return running_ops_token != nullptr ? *running_ops_token : CancellationToken(); }

absl::Status QueueOp(WorkQueue& queue, OperationPtr op, absl::Span<Tensor> outputs,
                     const CancellationToken* on_failure) {
  if (MustRunAtOnce(*op)) return op->Execute(outputs);
  PooledVector<TensorSpec> specs(outputs.size());
  SPOOL_RETURN_IF_ERROR(op->InferOutputs(absl::MakeSpan(specs)));
  SPOOL_RETURN_IF_ERROR(CheckInputsArePlain(*op));

  const Device here = op->device() ? op->device() : op->context().DefaultDevice();
  op->PlaceOn(here);
  const Device named = NamedDevice(op->attrs());
  return queue.Push(std::make_unique<OpJob>(std::move(op), on_failure), specs, named ? named : here, outputs);
}

}  // namespace spool::internal
