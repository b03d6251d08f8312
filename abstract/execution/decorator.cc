#include <spool/abstract/decorator.h>

#include <absl/cleanup/cleanup.h>

namespace spool {

// For as long as a decorator calls one function of an op, its ops go to the context that the function was called in.
struct internal::Reroute {
  const DecoratorContext* decorator;
  AbstractContext* parent;
  const Reroute* outer;
};

namespace {

// Runs an op with regions in the decorator's parent, and its functions under the decorator.
class RegionOperation final : public AbstractOperation {
 public:
  static constexpr Kind kKind{"RegionOperation"};

  explicit RegionOperation(DecoratorContext& decorator)
      : AbstractOperation(kKind, &decorator.parent()), decorator_(decorator) {}

  absl::Status Execute(absl::Span<Tensor> outputs) override {
    return DecomposeTakingInputs(outputs, [this](const AbstractFunction& function, absl::Span<Tensor> inputs) {
      const internal::Reroute reroute{&decorator_, &CurrentContext(), internal::ambient.reroutes};
      internal::ambient.reroutes = &reroute;
      const absl::Cleanup restore = [&] { internal::ambient.reroutes = reroute.outer; };
      const ContextScope under(decorator_);
      return internal::CallRegion(function, inputs);
    });
  }

 private:
  DecoratorContext& decorator_;
};

}  // namespace

AbstractContext& DecoratorContext::ReroutedParent() const {
  for (const internal::Reroute* reroute = internal::ambient.reroutes; reroute != nullptr; reroute = reroute->outer) {
    if (reroute->decorator == this) return *reroute->parent;
  }
  return *parent_;
}

AbstractOperation& DecoratorOperation::BackingForRegions() {
  auto& decorator = *cast<DecoratorContext>(&context());
  if (def().regions->pure && !decorator.enters_pure_regions()) return *backing_;
  region_backing_.reset(new RegionOperation(decorator));
  return *region_backing_;
}

absl::StatusOr<Tensor> DecoratorContext::CopyFromHost(const TensorSpec& spec, const void* elements) {
  return parent_->CopyFromHost(spec, elements);
}

absl::Status DecoratorContext::RegisterFunction(FunctionPtr function) {
  return parent_->RegisterFunction(std::move(function));
}

absl::Status DecoratorContext::RemoveFunction(std::string_view name) { return parent_->RemoveFunction(name); }

FunctionPtr DecoratorContext::FindFunction(std::string_view name) const { return parent_->FindFunction(name); }

const OpDef* DecoratorContext::FindOp(std::string_view name) const { return parent_->FindOp(name); }

absl::Status DecoratorOperation::ExecuteInParent(absl::Span<Tensor> outputs) {
  AbstractOperation& backing = StartBacking();
  for (int i = 0; i < num_inputs(); ++i) backing.AddInputArg(input(i));
  return backing.Execute(outputs);
}

absl::Status DecoratorOperation::HandToParent(absl::Span<Tensor> outputs) {
  AbstractOperation& backing = StartBacking();
  for (int i = 0; i < num_inputs(); ++i) backing.AddInputArg(input_arg(i).Forward());
  return ExecuteBacking(backing, outputs);
}

}  // namespace spool
