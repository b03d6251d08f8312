// JvpContext: forward mode. Each tracked value carries its tangent through every op.
#pragma once

#include <spool/abstract/decorator.h>
#include <spool/gradients/registry.h>

namespace spool::internal {

class DualHandle final : public WrapperHandle {
 public:
  static constexpr Kind kKind{"DualHandle", &WrapperHandle::kKind};
  static bool classof(const AbstractTensorHandle* handle) { return &handle->kind() == &kKind; }

  DualHandle(const Trace& trace, Tensor&& value, Tensor tangent)
      : WrapperHandle(kKind, value.spec(), trace, std::move(value)), tangent_(std::move(tangent)) {}

  const Tensor& tangent() const { return tangent_; }
  absl::Status StrayError() const override;

 private:
  Tensor tangent_;
};

class JvpContext final : public DecoratorContext {
 public:
  static constexpr Kind kKind{"JvpContext", &DecoratorContext::kKind};
  static bool classof(const AbstractContext* context) { return &context->kind() == &kKind; }

  JvpContext(AbstractContext* parent, const GradientRegistry& registry)
      : DecoratorContext(kKind, parent), registry_(registry) {}

  const Trace& trace() const { return trace_; }
  const GradientRegistry& registry() const { return registry_; }

  OperationPtr CreateOperation() override;
  bool enters_pure_regions() const override { return false; }

 private:
  const GradientRegistry& registry_;
  Trace trace_;
};

}  // namespace spool::internal
