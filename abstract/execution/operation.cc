#include <spool/abstract/context.h>
#include <spool/abstract/error.h>
#include <spool/abstract/function.h>
#include <spool/abstract/operation.h>
#include <spool/abstract/placement.h>
#include <spool/abstract/tensors/future_handle.h>
#include <spool/base/message.h>

namespace spool {

using internal::Invalid;
using internal::Text;

// No number of inputs fits it, so that CheckSignature needs no test of its own for it.
constinit const OpDef AbstractOperation::kUnset{.name = "Execute", .inputs = {1, 0}};

absl::Status AbstractOperation::Reset(std::string_view name) {
  if (const OpDef* def = context_->FindOp(name)) {
    Reset(*def);
  } else if (const FunctionPtr function = context_->FindFunction(name)) {
    Reset(ops::kCall);
    SetAttr(attr::kFunction, function);
  } else {
    Reset(kUnset);
    return absl::NotFoundError(Text("Reset: there is no op or function named \"", name, "\""));
  }
  return absl::OkStatus();
}

void AbstractOperation::DropLeftovers(TensorArg& input) { input = Tensor(internal::WithoutLeftovers(input.tensor())); }

void AbstractOperation::TakeInputsBack(AbstractOperation& backing) {
  for (int i = 0; i < backing.num_inputs(); ++i) inputs_[i].TakeBack(backing.inputs_[i]);
}

void AbstractOperation::Clear() {
  inputs_.clear();
  attrs_.clear();
}

void AbstractOperation::AddInputList(absl::Span<const Tensor> inputs) {
  for (const Tensor& input : inputs) AddInput(input);
}

absl::Status AbstractOperation::SetAttr(std::string_view name, AttrValue value) {
  for (const AttrKey* key : def_->attrs) {
    if (key == nullptr || name != key->name) continue;
    if (key->type != value.index()) return Blame(Invalid("the attribute \"", name, "\" takes another type"));
    StoreAttr(*key, std::move(value));
    return absl::OkStatus();
  }
  return Blame(absl::NotFoundError(Text("there is no attribute \"", name, "\"")));
}

void AbstractOperation::SetAttrs(Attrs attrs) {
  for (const Attribute& attribute : attrs) StoreAttr(*attribute.key, AttrValue(attribute.value));
}

void AbstractOperation::StoreAttr(const AttrKey& key, AttrValue&& value) {
  for (Attribute& attribute : attrs_) {
    if (attribute.key != &key) continue;
    attribute.value = std::move(value);
    return;
  }
  attrs_.emplace_back(&key, std::move(value));
}

Device AbstractOperation::device() const {
  for (const TensorArg& input : inputs_) {
    if (input.tensor().device()) return input.tensor().device();
  }
  return origin_.device ? origin_.device : internal::ambient.device;
}

Tensor AbstractOperation::AwaitInputs() {
  for (TensorArg& input : inputs_) {
    while (const auto* future = dyn_cast<internal::FutureHandle>(input.tensor().handle())) {
      future->Await();
      input = input.expiring() ? future->TakeValue() : Tensor(future->Await());
      if (CarriesError(input.tensor())) return input.tensor();
    }
  }
  return {};
}

absl::Status AbstractOperation::PassOn(const Tensor& error, absl::Span<Tensor> outputs) const {
  internal::AbandonResources(attrs(), cast<ErrorHandle>(error.handle())->error());
  std::ranges::fill(outputs, error);
  return absl::OkStatus();
}

absl::Status AbstractOperation::CheckSignature(size_t num_outputs) const {
  if (num_inputs() < def_->inputs.least || num_inputs() > def_->inputs.most) [[unlikely]] {
    return Blame(def_ == &kUnset ? Invalid("call Reset first") : Invalid("cannot take ", num_inputs(), " inputs"));
  }
  if (def_->outputs != static_cast<int>(num_outputs) && def_->outputs != OpDef::kAnyOutputs) [[unlikely]] {
    return Blame(Invalid("has ", def_->outputs, " results, but got room for ", num_outputs));
  }
  for (const AttrKey* key : def_->attrs) {
    if (key == nullptr) break;
    if (!key->has_default && attrs().Find(*key) == nullptr) {
      return Blame(Invalid("the attribute \"", key->name, "\" is not set"));
    }
  }
  for (const TensorArg& input : inputs_) {
    if (!input.tensor().defined()) return Blame(Invalid("an argument is an undefined tensor"));
    if (CarriesError(input.tensor())) return input.tensor().status();
  }
  return absl::OkStatus();
}

absl::Status AbstractOperation::InferOutputs(absl::Span<TensorSpec> outputs) const {
  SPOOL_RETURN_IF_ERROR(CheckSignature(outputs.size()));
  if (def_->shape_rule == nullptr) return Blame(Invalid("the op has no shape rule"));
  for (const TensorArg& input : inputs_) {
    if (internal::IsRagged(input.tensor())) return Blame(internal::RaggedError(input.tensor()));
    if (IsComplex(input.tensor().dtype()) && !def_->takes_complex) [[unlikely]] {
      return Blame(Invalid("is not defined for ", input.tensor()));
    }
  }
  if (absl::Status status = def_->shape_rule(*this, outputs); !status.ok()) return Blame(status);
  for (const TensorSpec& output : outputs) {
    if (absl::Status status = internal::CheckShape(output.shape); !status.ok()) return Blame(status);
    if (IsComplex(output.dtype) && !def_->takes_complex) [[unlikely]] {
      return Blame(Invalid("cannot give ", output));
    }
  }
  return absl::OkStatus();
}

absl::Status AbstractOperation::DecomposeComplex(absl::Span<Tensor> outputs) const {
  SPOOL_RETURN_IF_ERROR(CheckSignature(outputs.size()));
  // The inputs of an elementwise op may be a mix of real and complex ones, which its shape rule would refuse.
  if (def_->op_class != OpClass::kElementwise) {
    internal::PooledVector<TensorSpec> specs(outputs.size());
    if (absl::Status status = def_->shape_rule(*this, absl::MakeSpan(specs)); !status.ok()) return Blame(status);
  }
  const internal::OriginScope named(origin().On(device()));
  def_->for_complex(*this, outputs);
  return absl::OkStatus();
}

absl::Status AbstractOperation::Decompose(absl::Span<Tensor> outputs) const {
  return RunDecomposed(outputs.size(), [&] { def_->decomposition(*this, outputs); });
}

absl::Status AbstractOperation::DecomposeTakingInputs(absl::Span<Tensor> outputs, internal::RegionCall call) {
  if (def_->regions == nullptr) return Decompose(outputs);
  return RunDecomposed(outputs.size(), [&] {
    internal::TensorList inputs;
    inputs.reserve(inputs_.size());
    for (TensorArg& input : inputs_) inputs.push_back(input.Take());
    def_->regions->run(attrs(), absl::MakeSpan(inputs), outputs, call);
  });
}

absl::Status AbstractOperation::RunDecomposed(size_t num_outputs, absl::FunctionRef<void()> run) const {
  if (def_->decomposition == nullptr) return Blame(Invalid("the op has no shape rule, and no decomposition"));
  if (def_->shape_rule != nullptr) {
    internal::PooledVector<TensorSpec> specs(num_outputs);
    SPOOL_RETURN_IF_ERROR(InferOutputs(absl::MakeSpan(specs)));
  } else {
    SPOOL_RETURN_IF_ERROR(CheckSignature(num_outputs));
  }
  const ContextScope here(*context_);
  // The ops in a user's function speak for themselves.
  const bool users_function = def_->regions != nullptr && !def_->regions->pure;
  const internal::OriginScope named(users_function ? origin_ : origin().On(device()));
  run();
  return absl::OkStatus();
}

internal::TensorList internal::InputsOf(const AbstractOperation& op) {
  TensorList inputs;
  inputs.reserve(op.num_inputs());
  for (int i = 0; i < op.num_inputs(); ++i) inputs.push_back(op.input(i));
  return inputs;
}

absl::Status AbstractOperation::Blame(const absl::Status& error) const {
  return internal::Prefixed(ToString(origin()), error);
}

}  // namespace spool
