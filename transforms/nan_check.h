// NanCheckContext: finds the op where a NaN or an infinity starts.
#pragma once

#include <spool/abstract/decorator.h>

namespace spool {

namespace ops {
// (an op's results..., its inputs...) -> true, or the error that the context gives for them. It stands in for the check
// in a trace.
extern const OpDef kCheckFinite;
}  // namespace ops

struct NanCheckOptions {
  // Whether only NaN is an error.
  bool allow_inf = false;
};

// Fails the first op whose result has a NaN, or has an infinity although its inputs have none, so a mask of -inf
// passes. The error names the op and its inputs. Put the scope around Grad or Minimize to cover the backward pass:
//
//   NanCheckContext checking(&CurrentContext());
//   const ContextScope scope(checking);
//
// It reads every result, so it is slow.
class NanCheckContext final : public DecoratorContext {
 public:
  static constexpr Kind kKind{"NanCheckContext", &DecoratorContext::kKind};
  static bool classof(const AbstractContext* context) { return &context->kind() == &kKind; }

  // `parent` must outlive it.
  explicit NanCheckContext(AbstractContext* parent, const NanCheckOptions& options = {})
      : DecoratorContext(kKind, parent), options_(options) {}

  // The options that it was made with.
  const NanCheckOptions& options() const { return options_; }

  OperationPtr CreateOperation() override;

 private:
  NanCheckOptions options_;
};

}  // namespace spool
