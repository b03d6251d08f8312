#include <spool/abstract/context.h>
#include <spool/abstract/error.h>
#include <spool/abstract/placement.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/abstract/strided_handle.h>
#include <spool/abstract/tensors/future_handle.h>
#include <spool/abstract/variable.h>
#include <spool/backends/device/device_context.h>
#include <spool/base/message.h>
#include <spool/devices/placement/variable_ops.h>
#include <spool/ops/cast.h>

#include <mutex>
#include <utility>

namespace spool::internal {
namespace {

// Gives the error, or true.
Tensor StoreAll(const AbstractOperation& op) {
  TensorList values;
  for (int i = 0; i < op.num_inputs(); i += 2) {
    const Tensor& value = values.emplace_back(Awaited(ToDevice(op.input(i + 1), op.input(i).device())));
    if (CarriesError(value)) return value;
    if (absl::Status late = value.status(); !late.ok()) return MakeTensor<ErrorHandle>(std::move(late), /*seen=*/false);
  }
  const WriteLock lock(op);
  for (int i = 0; i < op.num_inputs(); i += 2)
    cast<VariableCell>(op.input(i).handle())->Store(std::move(values[i / 2]));
  return Immediate(true, DType::kBool);
}

}  // namespace

absl::Status RunOnWholeValues(AbstractOperation& op, absl::Span<Tensor> outputs) {
  TensorSpec result;
  SPOOL_RETURN_IF_ERROR(op.CheckSignature(outputs.size()));
  SPOOL_RETURN_IF_ERROR(op.InferOutputs({&result, 1}));
  SPOOL_RETURN_IF_ERROR(CheckInputsArePlain(op));

  const ContextScope here(op.context());
  const OriginScope named(op.origin().On(op.device()));
  if (&op.def() == &ops::kAssignVariables) {
    outputs[0] = StoreAll(op);
    return absl::OkStatus();
  }
  outputs[0] = cast<VariableCell>(op.input(0).handle())->Load();
  return outputs[0].defined() ? absl::OkStatus() : op.Blame(NeverAssigned());
}

}  // namespace spool::internal
