// Mixed precision: the products of an f32 model in f16 or bf16, which tensor cores are many times faster at.
#pragma once

#include <spool/abstract/decorator.h>

#include <memory>

namespace spool {

// Matrix products, convolutions and attention round their f32 operands to `dtype`, and their results stay that narrow
// through views, activations, pooling and norms. Reductions, losses and all other ops work in f32. This changes how
// values are rounded and stored, and not what they show: an f32 tensor still has the dtype f32. With f16, give the
// optimizer `loss_scaling` too.
class MixedPrecisionContext final : public DecoratorContext {
 public:
  static constexpr Kind kKind{"MixedPrecisionContext", &DecoratorContext::kKind};
  static bool classof(const AbstractContext* context) { return &context->kind() == &kKind; }

  // `dtype` is f16 or bf16, and `parent` must outlive it.
  MixedPrecisionContext(AbstractContext* parent, DType dtype);
  ~MixedPrecisionContext() override;

  // The dtype in which products run.
  DType dtype() const { return dtype_; }
  OperationPtr CreateOperation() override;

 private:
  class Operation;
  struct Values;

  DType dtype_;
  std::unique_ptr<Values> values_;
};

// Gives f() in mixed precision. Call it inside the loss, so that the backward pass runs in that precision too.
template <class F>
auto WithMixedPrecision(DType dtype, const F& f) {
  MixedPrecisionContext context(&CurrentContext(), dtype);
  const ContextScope scope(context);
  return f();
}

}  // namespace spool
