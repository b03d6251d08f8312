// MatMul, Linear and its gradient.
#include <spool/backends/cuda/kernels/product.h>
#include <spool/backends/cuda/launchers/launchers.h>

namespace spool::internal::cuda {

void LaunchMatMul(Job& job, const Call& call) {
  const Array c = call.output();
  const Shape batch = c.shape.First(c.rank() - 2);
  const auto operand = [&](const Array& x) { return x.Broadcast(batch.Then(x.shape.From(x.rank() - 2))); };
  const Array a = operand(call.input(0));
  const Array b = operand(call.input(1));
  if (IsFloating(c.dtype)) return Multiply(job, a, b, c);
  job.Launch(WholeProductKernel(), Job::Threads(c.size()),
             {batch.Product(), c.shape[batch.size()], c.shape.back(), a.shape.back(), a, b, c});
}

void LaunchLinear(Job& job, const Call& call) {
  const bool biased = call.op().num_inputs() == 3;
  if (biased) job.Copy(call.input(2), call.output());
  Multiply(job, call.input(0), call.input(1).Transposed(), call.output(), biased);
}

void LaunchLinearGrad(Job& job, const Call& call) {
  Multiply(job, call.input(0).Transposed(), call.input(1), call.output(0));
  Reduce(job, ops::kSum, call.input(0), 0, call.output(1));
}

}  // namespace spool::internal::cuda
