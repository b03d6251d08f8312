// The bases of transforms: a context that stands in front of another, and its operations.
#pragma once

#include <spool/abstract/context.h>

namespace spool {

// Leaves everything but CreateOperation to its parent, which must outlive it.
class DecoratorContext : public AbstractContext {
 public:
  static constexpr Kind kKind{"DecoratorContext"};
  static bool classof(const AbstractContext* context) { return context->kind().Is(kKind); }

  AbstractContext& parent() const { return *parent_; }

  Device DefaultDevice() const override { return parent_->DefaultDevice(); }
  AbstractContext* FindDevice(Device device) override { return parent_->FindDevice(device); }
  PlacementPolicy placement_policy() const override { return parent_->placement_policy(); }
  absl::StatusOr<Tensor> CopyFromHost(const TensorSpec& spec, const void* elements) override;
  absl::Status RegisterFunction(FunctionPtr function) override;
  absl::Status RemoveFunction(std::string_view name) override;
  FunctionPtr FindFunction(std::string_view name) const override;
  const OpDef* FindOp(std::string_view name) const override;

 protected:
  DecoratorContext(const Kind& kind, AbstractContext* parent) : AbstractContext(kind), parent_(parent) {}

 private:
  AbstractContext* parent_;
};

class DecoratorOperation : public AbstractOperation {
 public:
  static constexpr Kind kKind{"DecoratorOperation"};
  static bool classof(const AbstractOperation* operation) { return operation->kind().Is(kKind); }

  // The operation of the parent context that does the work.
  AbstractOperation* GetBackingOperation() const { return backing_.get(); }

 protected:
  DecoratorOperation(const Kind& kind, DecoratorContext* context)
      : AbstractOperation(kind, context), backing_(context->parent().CreateOperation()) {}

  // Resets the backing operation to this op and its attributes, ready for its inputs.
  AbstractOperation& StartBacking() {
    backing_->ResetLike(*this);
    return *backing_;
  }
  // Runs the op in the parent, on the same inputs. They stay readable here.
  absl::Status ExecuteInParent(absl::Span<Tensor> outputs);
  // The same, but the parent may use the inputs up, so they must not be touched again.
  absl::Status HandToParent(absl::Span<Tensor> outputs);

 private:
  OperationPtr backing_;
};

}  // namespace spool
