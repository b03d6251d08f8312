#include <spool/abstract/state/variable_cell.h>
#include <spool/backends/cpu/state_ops.h>
#include <spool/base/message.h>
#include <spool/ops/op_list.h>

namespace spool::internal {
namespace {

const VariableCell& CellAt(const AbstractOperation& op, int input) {
  return *cast<VariableCell>(op.input(input).handle());
}

absl::Status NextKey(const CpuDevice& device, const VariableCell& state, Tensor& key) {
  Tensor next = device.Allocate(state.spec());
  auto* words = static_cast<int64_t*>(ArrayOf(next).data());
  const std::lock_guard lock(state.mutex());
  if (!state.locked_value().defined()) return NeverAssigned();
  SPOOL_RETURN_IF_ERROR(state.locked_value().handle()->CopyToHost(words));
  ++words[1];
  key = std::exchange(state.locked_value(), std::move(next));
  return absl::OkStatus();
}

}  // namespace

bool HasStateKernel(const AbstractOperation& op) {
  if (op.def().id != ops::kAdamUpdateId) return op.def().id < ops::kNumBuiltInOps;
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (IsHalf(op.input(i).dtype())) return false;
  }
  return true;
}

absl::Status RunStateOp(const CpuDevice& device, const AbstractOperation& op, Tensor& output) {
  switch (op.def().id) {
    case kReadVariableId: output = CellAt(op, 0).Load(); return output.defined() ? absl::OkStatus() : NeverAssigned();
    case ops::kNextKeyId: return NextKey(device, CellAt(op, 0), output);
    case ops::kAdamUpdateId: SPOOL_RETURN_IF_ERROR(RunAdamUpdate(device, op)); break;
    default:
      for (int i = 0; i < op.num_inputs(); i += 2) CellAt(op, i).Store(op.input(i + 1));
  }
  output = Immediate(true, DType::kBool);
  return absl::OkStatus();
}

}  // namespace spool::internal
