// Checks on the elements of tensors that need no read, and so work in a trace and do not wait for a GPU.
#pragma once

#include <spool/abstract/op_def.h>
#include <spool/abstract/tensor.h>

#include <absl/types/span.h>

#include <string>
#include <string_view>

namespace spool::internal {

// The bools `condition`, or the error `message` unless they all hold. The check is made only if its result is used.
// `unanimous` promises that the condition is the same on every rank.
Tensor Assert(const Tensor& condition, std::string_view message, bool unanimous = false);

// `x`, or the error `message` unless the bools `condition`, which broadcast to it, all hold.
Tensor Requiring(const Tensor& condition, std::string_view message, const Tensor& x);

// bool[]: whether none of the floating `tensors` has a NaN or an infinity. It is on the device of the first.
Tensor AllFinite(absl::Span<const Tensor> tensors);

// Cast, but a finite element that would become infinite is an error about `subject`.
Tensor CastWithinRange(const Tensor& x, DType dtype, const std::string& subject);

// The kernel of ops::kCheckConverged. It is defined in backends/cpu/.
extern const CpuKernel kConvergedKernel;

}  // namespace spool::internal
