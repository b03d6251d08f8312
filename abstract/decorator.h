// The bases of transforms: a context that stands in front of another, and its operations.
#pragma once

#include <spool/abstract/context.h>

namespace spool {

// Leaves everything but CreateOperation to its parent, which must outlive it.
//
// A decorator sees the ops in the functions of a traced Cond, Scan, While or Checkpoint too. When it hands such an op
// to its parent, the functions are called under the decorator, and traced again if they have to be.
class DecoratorContext : public AbstractContext {
 public:
  static constexpr Kind kKind{"DecoratorContext"};
  static bool classof(const AbstractContext* context) { return context->kind().Is(kKind); }

  // The context that this one's ops go to. While a function is traced under this one, that is the trace.
  AbstractContext& parent() const { return internal::ambient.reroutes == nullptr ? *parent_ : ReroutedParent(); }

  // False for a transform that has a rule for each op with pure regions, or has no business in them.
  virtual bool enters_pure_regions() const { return true; }

  Device DefaultDevice() const override { return parent_->DefaultDevice(); }
  AbstractContext* FindDevice(Device device) override { return parent_->FindDevice(device); }
  PlacementPolicy placement_policy() const override { return parent_->placement_policy(); }
  absl::StatusOr<Tensor> CopyFromHost(const TensorSpec& spec, const void* elements) override;
  absl::Status RegisterFunction(FunctionPtr function) override;
  absl::Status RemoveFunction(std::string_view name) override;
  FunctionPtr FindFunction(std::string_view name) const override;
  const OpDef* FindOp(std::string_view name) const override;

 protected:
  // `kind` is the kKind of the most derived class.
  DecoratorContext(const Kind& kind, AbstractContext* parent) : AbstractContext(kind), parent_(parent) {}

 private:
  AbstractContext& ReroutedParent() const;

  AbstractContext* parent_;
};

// The operation of a DecoratorContext. Its Execute mostly hands the op to the backing operation.
class DecoratorOperation : public AbstractOperation {
 public:
  static constexpr Kind kKind{"DecoratorOperation"};
  static bool classof(const AbstractOperation* operation) { return operation->kind().Is(kKind); }

  // The operation of the parent context that does the work.
  AbstractOperation* GetBackingOperation() const { return backing_.get(); }

 protected:
  // `kind` is the kKind of the most derived class.
  DecoratorOperation(const Kind& kind, DecoratorContext* context)
      : AbstractOperation(kind, context), backing_(context->parent().CreateOperation()) {}

  // Resets the backing operation to this op and its attributes, ready for its inputs.
  AbstractOperation& StartBacking() {
    AbstractOperation& backing = def().regions == nullptr ? *backing_ : BackingForRegions();
    backing.ResetLike(*this);
    return backing;
  }
  // Runs the op in the parent, on the same inputs. They stay readable here.
  absl::Status ExecuteInParent(absl::Span<Tensor> outputs);
  // The same, but the parent may use the inputs up, so they must not be touched again.
  absl::Status HandToParent(absl::Span<Tensor> outputs);

 private:
  AbstractOperation& BackingForRegions();

  OperationPtr backing_;
  OperationPtr region_backing_;
};

}  // namespace spool
