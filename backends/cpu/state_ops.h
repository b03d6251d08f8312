// The ops that read and write variables, on the CPU. Each makes all its writes or, if it fails, none.
#pragma once

#include <spool/abstract/operation.h>
#include <spool/backends/cpu/cpu_device.h>

namespace spool::internal {

// Whether RunStateOp can run `op`. If not, its decomposition must.
bool HasStateKernel(const AbstractOperation& op);

// `op` has passed its shape rule.
absl::Status RunStateOp(const CpuDevice& device, const AbstractOperation& op, Tensor& output);

// The fused step of Adam, for f32 and f64 parameters.
absl::Status RunAdamUpdate(const CpuDevice& device, const AbstractOperation& op);

}  // namespace spool::internal
