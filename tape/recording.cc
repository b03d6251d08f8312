#include <spool/abstract/execution/public_call.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/math.h>
#include <spool/tape/backward_pass.h>
#include <spool/tape/recording.h>

namespace spool::internal {

Recording::Recording(const char* function, const GradOptions& options, const TapeOptions& tape_options)
    : function_(function),
      unconnected_(options.unconnected),
      tape_(tape_options),
      context_(&CurrentContext(), &tape_,
               options.registry != nullptr ? *options.registry : GradientRegistry::Default()) {}

void Recording::WatchLeaf(Tensor& leaf) {
  const PublicCall call(function_);
  leaf = tape_.Watch(leaf);
  sources_.push_back(leaf);
}

void Recording::WatchVariables(absl::Span<const Variable> variables) {
  const PublicCall call(function_);
  for (const Variable& variable : variables) {
    absl::Status watched = tape_.Watch(variable);
    // Watch has shown the error to the handler already.
    sources_.push_back(watched.ok() ? variable.cell() : MakeTensor<ErrorHandle>(std::move(watched), /*seen=*/false));
  }
}

TensorList Recording::GradientOf(Tensor& loss, GradientObserver* observer, const Tensor& factor) {
  const Tensor tracked = loss;
  loss = WithoutLeftovers(tracked);
  if (loss.size() == 1 && IsFloating(loss.dtype())) {
    if (!factor.defined()) return PullBack({&tracked, 1}, {}, observer);
    const Tensor seed = OnesLike(loss) * Cast(loss.device() ? ToDevice(factor, loss.device()) : factor, loss.dtype());
    return PullBack({&tracked, 1}, {&seed, 1}, observer);
  }
  PublicCall call(function_);
  call.Refuse("the function must return one floating number, but it gave ", loss,
              "; reduce it, or use Vjp or Jacobian");
  return {sources_.size(), call.error()};
}

TensorList Recording::PullBack(absl::Span<const Tensor> targets, absl::Span<const Tensor> seeds,
                               GradientObserver* observer) {
  TensorList gradients(sources_.size());
  BackwardPass(function_, tape_, observer).Run(targets, sources_, {seeds, unconnected_}, absl::MakeSpan(gradients));
  return gradients;
}

}  // namespace spool::internal
