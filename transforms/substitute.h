// Runs code with other tensors in place of some variables, which makes it a function of those tensors.
#pragma once

#include <spool/abstract/decorator.h>
#include <spool/abstract/tree.h>
#include <spool/abstract/variable.h>

#include <absl/types/span.h>

namespace spool {
namespace internal {

class SubstituteContext final : public DecoratorContext {
 public:
  static constexpr Kind kKind{"SubstituteContext", &DecoratorContext::kKind};
  static bool classof(const AbstractContext* context) { return &context->kind() == &kKind; }

  // Errors name `function`.
  SubstituteContext(const char* function, absl::Span<const Variable> variables, absl::Span<const Tensor> values);

  // Undefined if the values fit the variables.
  const Tensor& failure() const { return failure_; }
  // What a read of `cell` gives. Null if it is not one of the variables.
  const Tensor* Find(const Tensor& cell) const;

  OperationPtr CreateOperation() override;
  bool enters_pure_regions() const override { return false; }

 private:
  struct Replacement {
    const AbstractTensorHandle* cell;
    const Tensor* value;
  };

  // In the order of the cells' addresses.
  PooledVector<Replacement> replacements_;
  Tensor failure_;
};

template <class F>
auto Substituted(const char* function, absl::Span<const Variable> variables, absl::Span<const Tensor> values,
                 const F& f) {
  SubstituteContext context(function, variables, values);
  const ContextScope scope(context);
  auto result = f();
  if (context.failure().defined()) ForEachTensor(ValueOf(result), [&](Tensor& leaf) { leaf = context.failure(); });
  return result;
}

}  // namespace internal

// Gives f(), a tree of tensors, during which reading variables[i] on this thread gives values[i]. The variables are
// left as they are, and it is an error to assign to them.
template <class F>
auto WithValues(absl::Span<const Variable> variables, absl::Span<const Tensor> values, const F& f) {
  return internal::Substituted("WithValues", variables, values, f);
}

}  // namespace spool
