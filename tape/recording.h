// One function call under a tape of its own: what Grad, Vjp and the optimizers share.
#pragma once

#include <spool/abstract/tree.h>
#include <spool/tape/gradient_observer.h>
#include <spool/tape/tape.h>
#include <spool/tape/tape_context.h>

namespace spool {

struct GradOptions {
  // The default rules, if null.
  const GradientRegistry* registry = nullptr;
  // What an argument gets if it has no effect.
  Unconnected unconnected = Unconnected::kZeros;
};

namespace internal {

class Recording {
 public:
  // Errors name `function`.
  Recording(const char* function, const GradOptions& options, const TapeOptions& tape_options = {});

  // Makes sources of the tensors in `tree`, and replaces them with the tracked ones.
  template <class Tree>
  void Watch(Tree& tree) {
    static_assert(!PlainLeaf<Tree>, "A derivative is taken with respect to tensors: wrap a number in Scalar");
    ForEachTensor(tree, [this](Tensor& leaf) { WatchLeaf(leaf); });
  }
  void WatchVariables(absl::Span<const Variable> variables);

  // Calls `f` with the tape recording, and stops it for good.
  template <class F>
  auto Run(const F& f) {
    const ContextScope scope(context_);
    auto result = f();
    tape_.trace_.End();
    return result;
  }

  // The attributes of all the ops that have been recorded.
  absl::Span<const Attribute> attributes() const { return tape_.attrs_; }

  // These give a gradient for each source, and all of them carry the error if there is one.
  // `loss` must have one element. It becomes a plain value. The gradient is that of `factor` times it.
  TensorList GradientOf(Tensor& loss, GradientObserver* observer = nullptr, const Tensor& factor = {});
  TensorList PullBack(absl::Span<const Tensor> targets, absl::Span<const Tensor> seeds,
                      GradientObserver* observer = nullptr);

 private:
  void WatchLeaf(Tensor& leaf);

  const char* function_;
  Unconnected unconnected_;
  Tape tape_;
  TapeContext context_;
  TensorList sources_;
};

}  // namespace internal
}  // namespace spool
