// Mixed precision: the products of an f32 model in f16 or bf16, which tensor cores are many times faster at.
#pragma once

#include <spool/abstract/decorator.h>

namespace spool {

// Rounds the f32 operands of matrix products, convolutions and attention to `dtype`, and gives their results as f32.
// Every other op, and every variable, keeps its dtype. With f16, give the optimizer `loss_scaling` too.
class MixedPrecisionContext final : public DecoratorContext {
 public:
  static constexpr Kind kKind{"MixedPrecisionContext", &DecoratorContext::kKind};
  static bool classof(const AbstractContext* context) { return &context->kind() == &kKind; }

  MixedPrecisionContext(AbstractContext* parent, DType dtype) : DecoratorContext(kKind, parent), dtype_(dtype) {}

  DType dtype() const { return dtype_; }
  OperationPtr CreateOperation() override;

 private:
  DType dtype_;
};

// Gives f() in mixed precision. Call it inside the loss, so that the backward pass runs in that precision too.
template <class F>
auto WithMixedPrecision(DType dtype, const F& f) {
  MixedPrecisionContext context(&CurrentContext(), dtype);
  const ContextScope scope(context);
  return f();
}

}  // namespace spool
