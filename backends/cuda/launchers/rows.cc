// The fused ops in which a block works on one row: softmax, the loss of a class, and the norms.
#include <spool/backends/cuda/kernels/normalize.h>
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
  job.Launch(SoftmaxKernel(output.dtype), Job::Blocks(rows, width),
             {op, rows, width, call.input(call.op().num_inputs() - 1), call.input(0), output});
}

void LaunchClassLoss(Job& job, const Call& call) {
  const Array logits = call.input(0);
  const Array classes = call.input(1);
  const int64_t width = logits.shape.back();
  job.Launch(ClassLossKernel(logits.dtype), Job::Blocks(classes.size(), width),
             {.gradient = call.Is(ops::kClassLossGrad),
              .rows = classes.size(),
              .width = width,
              .ignored = call.attr(attr::kIgnoreIndex),
              .logits = logits,
              .classes = classes,
              .cotangent = call.input(call.op().num_inputs() - 1),
              .output = call.output(),
              .check = job.NewCheck({call.op().origin(), [=](int64_t bad) { return BadClass(bad, width); }})});
}

void LaunchNormalize(Job& job, const Call& call) {
  const bool gradient = call.Is(ops::kNormalizeGrad);
  const bool across = call.attr(attr::kAcrossBatch);
  const int64_t axis = call.attr(attr::kAxis);
  const Array x = call.input(0);
  const Axes others = Axes::Iota(x.rank()).Without(axis);
  // With the channels first, a group that spans the batch is a run of elements like any other.
  const auto grouped = [&](const Array& array) { return across ? array.Permuted(Axes(axis).Then(others)) : array; };
  const auto per_element = [&](Array per_channel) {
    per_channel.strides = Dims::Filled(x.rank(), 0).With(axis, per_channel.strides[0]);
    per_channel.shape = x.shape;
    return per_channel;
  };
  const Array terms = gradient ? job.Scratch({Widened(x.dtype), x.shape}) : x;
  if (x.size() > 0) {
    const int64_t groups = (across ? 1 : x.shape.First(axis).Product()) * call.attr(attr::kGroups);
    job.Launch(NormalizeKernel(), Job::Blocks(groups, x.size() / groups),
               {.gradient = gradient,
                .groups = groups,
                .size = x.size() / groups,
                .centre = call.attr(attr::kCentre),
                .eps = call.attr(attr::kEps),
                .input = grouped(x),
                .weight = grouped(per_element(call.input(1))),
                .bias = grouped(gradient ? call.input(2) : per_element(call.input(2))),
                .output = grouped(call.output()),
                .weight_terms = grouped(terms)});
  }
  if (!gradient) return;
  Reduce(job, ops::kSum, terms, others, call.output(1));
  Reduce(job, ops::kSum, call.input(2), others, call.output(2));
}

}  // namespace spool::internal::cuda
