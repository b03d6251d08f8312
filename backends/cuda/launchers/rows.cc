// The fused ops in which a block works on one row: softmax, and the loss of a class.
#include <spool/backends/cuda/kernels/softmax.h>
#include <spool/backends/cuda/launchers/launchers.h>
#include <spool/ops/array/refusals.h>

namespace spool::internal::cuda {

void LaunchSoftmax(Job& job, const Call& call) {
  const SoftmaxOp op = call.Is(ops::kSoftmax)       ? SoftmaxOp::kSoftmax
                       : call.Is(ops::kLogSoftmax)  ? SoftmaxOp::kLogSoftmax
                       : call.Is(ops::kSoftmaxGrad) ? SoftmaxOp::kSoftmaxGrad
                                                    : SoftmaxOp::kLogSoftmaxGrad;
  const Array output = call.output();
  const int64_t width = output.shape.back();
  const int64_t rows = output.size() / width;
  job.Launch(SoftmaxKernel(output.dtype), Job::Blocks(rows, width, kWideBlock),
             {op, rows, width, call.input(call.op().num_inputs() - 1), call.input(0), output});
}

Dims StridesOfLogitsGradient(const Array& logits) {
  const Dims aligned = AlignedRows({logits.dtype, logits.shape});
  return logits.strides == aligned ? aligned : StridesIn(logits.shape, OrderOf(logits));
}

void QueueClassLoss(Job& job, const Origin& origin, int64_t ignored, const ClassLossArrays& arrays) {
  const auto& [logits, classes, cotangent, losses, gradient] = arrays;
  const int64_t width = logits.shape.back();
  const Check check = job.NewCheck({origin, [=](int64_t bad) { return BadClass(bad, width); }});
  job.Launch(ClassLossKernel(logits.dtype), Job::Blocks(classes.size(), width, kWideBlock),
             {classes.size(), width, ignored, logits, classes, cotangent, losses, gradient, check});
}

void LaunchClassLoss(Job& job, const Call& call) {
  const Array none;
  QueueClassLoss(job, call.op().origin(), call.attr(attr::kIgnoreIndex),
                 call.Is(ops::kClassLoss)
                     ? ClassLossArrays{call.input(0), call.input(1), none, call.output(), none}
                     : ClassLossArrays{call.input(0), call.input(1), call.input(2), none, call.output()});
}

}  // namespace spool::internal::cuda
