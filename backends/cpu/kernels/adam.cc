// Adam's step: one pass over each parameter, in place where nothing else refers to it.
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/state_ops.h>
#include <spool/backends/device/in_place_update.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>
#include <spool/ops/network/update.h>

#include <cmath>

namespace spool::internal {
namespace {

using In = AdamInputs;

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
  if (!*Elements<bool>(op.input(In::kProceed))) return absl::OkStatus();
  InPlaceUpdate update(op);
  SPOOL_RETURN_IF_ERROR(
      update.Prepare([&](const Tensor& value) { return device.Copy(ArrayOf(value), value.dtype()); }));
  TensorList& values = update.values();
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (!ArrayOf(values[i]).dense()) values[i] = device.Dense(values[i]);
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
  update.Commit();
  return absl::OkStatus();
}

}  // namespace spool::internal
