#include <spool/backends/cuda/fusions/fusions.h>
#include <spool/backends/cuda/launchers/launchers.h>

namespace spool::internal::cuda {

void FuseLosses(JobRewriter& graph) {
  for (const Rewriter::Node loss : graph.All(ops::kClassLoss)) {
    const int64_t ignored = loss->attr(attr::kIgnoreIndex);
    const auto queue = [ignored, losses = graph.spec(loss->outputs[0])](Job& job, absl::Span<Tensor> in,
                                                                        absl::Span<Tensor> out) {
      const Dims strides = StridesOfLogitsGradient(Array(in[0]));
      out[0] = job.Allocate(losses);
      out[1] = Job::IsSpare(in[0], in[0].spec(), strides) ? in[0] : job.Allocate(in[0].spec(), strides);
      QueueClassLoss(job, ambient.origin, ignored,
                     {Array(in[0]), Array(in[1]), Array(in[2]), Array(out[0]), Array(out[1])});
    };
    for (const Rewriter::Node grad : graph.Users(loss->inputs[0])) {
      const bool matches = grad->op == &ops::kClassLossGrad && grad->inputs[0] == loss->inputs[0] &&
                           grad->inputs[1] == loss->inputs[1] && grad->attr(attr::kIgnoreIndex) == ignored;
      if (matches && graph.Replace({loss, grad}, grad->inputs, {loss->outputs[0], grad->outputs[0]}, queue)) break;
    }
  }
}

}  // namespace spool::internal::cuda
