// TapeContext: runs each op in its parent, and records it on a tape.
#pragma once

#include <spool/abstract/decorator.h>
#include <spool/gradients/registry.h>
#include <spool/tape/tape.h>

namespace spool {

// The parent, the tape and the registry must outlive it.
class TapeContext final : public DecoratorContext {
 public:
  static constexpr Kind kKind{"TapeContext", &DecoratorContext::kKind};
  static bool classof(const AbstractContext* context) { return &context->kind() == &kKind; }

  // All three must outlive it.
  TapeContext(AbstractContext* parent, Tape* tape, const GradientRegistry& registry)
      : DecoratorContext(kKind, parent), tape_(tape), registry_(&registry) {
    tape->registry_ = &registry;
  }
  TapeContext(AbstractContext* parent, Tape* tape, GradientRegistry&& temporary) = delete;

  // The tape and the registry that it was made with.
  Tape& tape() const { return *tape_; }
  const GradientRegistry& registry() const { return *registry_; }

  OperationPtr CreateOperation() override;
  bool enters_pure_regions() const override { return false; }

 private:
  Tape* tape_;
  const GradientRegistry* registry_;
};

// Runs an op in the parent context, and records it if it uses what the tape tracks.
class TapeOperation final : public DecoratorOperation {
 public:
  static constexpr Kind kKind{"TapeOperation", &DecoratorOperation::kKind};
  static bool classof(const AbstractOperation* operation) { return &operation->kind() == &kKind; }

  // TapeContext::CreateOperation makes one.
  explicit TapeOperation(TapeContext* context) : DecoratorOperation(kKind, context) {}

  absl::Status Execute(absl::Span<Tensor> outputs) override;
};

}  // namespace spool
