// Adam's step: one pass over each parameter, in place where nothing else refers to it.
#include <spool/abstract/message.h>
#include <spool/abstract/variable_cell.h>
#include <spool/backends/cell_locks.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/state_ops.h>
#include <spool/ops/attributes.h>
#include <spool/ops/update.h>

#include <cmath>

namespace spool::internal {
namespace {

using In = AdamInputs;

// The tensor that is to be the variable's next value, holding its present one.
Tensor WritableValue(const CpuDevice& device, const Tensor& value) {
  const auto* handle = dyn_cast<CpuHandle>(value.handle());
  if (handle != nullptr && handle->unique() && handle->writable()) return value;
  return device.Copy(ArrayOf(value), value.dtype());
}

template <class T>
T* Elements(const Tensor& tensor) {
  return static_cast<T*>(ArrayOf(tensor).data());
}

template <class T>
void Update(const CpuDevice& device, const AdamCoefficients& coefficients, const Tensor* group) {
  device.ParallelFor(group[In::kParameter].size(), 4, [&](int64_t begin, int64_t end) {
    const auto from = [&](int member) { return Elements<T>(group[member]) + begin; };
    device.simd().of<T>().adam(coefficients, end - begin, from(In::kGradient), from(In::kParameter), from(In::kMean),
                               from(In::kMeanSquare));
  });
}

}  // namespace

absl::Status RunAdamUpdate(const CpuDevice& device, const AbstractOperation& op) {
  const CellLocks locks(op);
  if (!locks.distinct()) return Invalid("a variable is listed twice");

  if (!*Elements<bool>(op.input(In::kProceed))) return absl::OkStatus();
  TensorList values(op.num_inputs());
  for (int i = 0; i < op.num_inputs(); ++i) {
    const auto* cell = dyn_cast<VariableCell>(op.input(i).handle());
    if (cell != nullptr && !cell->locked_value().defined()) return NeverAssigned();
    values[i] = cell != nullptr ? WritableValue(device, cell->locked_value()) : device.Dense(op.input(i));
    if (!values[i].defined()) return OutOfMemory(op.input(i).spec());
  }

  // Nothing can fail from here on.
  AdamCoefficients coefficients{op.attr(attr::kBeta1), op.attr(attr::kBeta2), op.attr(attr::kEps)};
  for (int group = In::kFirstGroup; group < op.num_inputs(); group += In::kGroupSize) {
    coefficients.Complete(*Elements<double>(values[In::kLearningRate]), Elements<double>(values[group + In::kSettings]),
                          op.attr(attr::kDecoupled),
                          static_cast<double>(++*Elements<int64_t>(values[group + In::kSteps])));
    WithFloatType(values[group].dtype(), [&]<class T>(T) { Update<T>(device, coefficients, &values[group]); });
  }
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (const auto* cell = dyn_cast<VariableCell>(op.input(i).handle())) cell->locked_value() = std::move(values[i]);
  }
  return absl::OkStatus();
}

}  // namespace spool::internal
