#include <spool/base/message.h>
#include <spool/ops/array/colocate.h>
#include <spool/tape/tape_context.h>
#include <spool/tape/tape_handle.h>

namespace spool {

OperationPtr TapeContext::CreateOperation() { return OperationPtr(new TapeOperation(this)); }

absl::Status TapeOperation::Execute(absl::Span<Tensor> outputs) {
  const auto& owner = *cast<TapeContext>(&context());
  Tape& tape = owner.tape();
  bool record = tape.ShouldRecord(*this);
  const GradientRule* rule = record ? owner.registry().Find(def()) : nullptr;
  if (record && rule == nullptr && def().decomposition != nullptr) return Decompose(outputs);
  if (rule != nullptr && !rule->differentiable()) record = false;

  if (record && internal::HasInputsOnSeveralDevices(*this)) [[unlikely]] {
    if (const Tensor error = internal::CopyInputsTogether(*this); error.defined()) return PassOn(error, outputs);
  }

  // An input that the caller gave up, and that the rule will not read, is given up to the parent in turn.
  const Reads reads = record ? tape.ReadsFor(*this, rule) : Reads::kNothing;
  AbstractOperation& backing = StartBacking();
  for (int i = 0; i < num_inputs(); ++i) {
    const auto* tracked = internal::TrackedBy<internal::TapeHandle>(tape.trace(), input(i));
    if (tracked == nullptr) {
      backing.AddInputArg(record ? TensorArg(input(i)) : input_arg(i).Forward());
    } else if (input_arg(i).expiring() && !internal::ReadsInput(reads, i)) {
      backing.AddInputArg(tracked->TakeValue());
    } else {
      backing.AddInputArg(tracked->value());
    }
  }
  SPOOL_RETURN_IF_ERROR(ExecuteBacking(backing, outputs));
  return record ? tape.RecordOperation(*this, rule, outputs) : absl::OkStatus();
}

PauseRecording::PauseRecording() {
  AbstractContext* context = &CurrentContext();
  while (const auto* decorator = dyn_cast<DecoratorContext>(context)) {
    if (const auto* taping = dyn_cast<TapeContext>(context)) Pause(taping->tape());
    context = &decorator->parent();
  }
}

void PauseRecording::Pause(Tape& tape) {
  if (tape.trace_.ended()) return;
  paused_.push_back(&tape);
  ++tape.pauses_;
}

}  // namespace spool
