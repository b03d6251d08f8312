#include <spool/abstract/execution/public_call.h>
#include <spool/transforms/substitute.h>

#include <algorithm>

namespace spool::internal {
namespace {

class SubstituteOperation final : public DecoratorOperation {
 public:
  static constexpr Kind kKind{"SubstituteOperation", &DecoratorOperation::kKind};

  explicit SubstituteOperation(SubstituteContext* context) : DecoratorOperation(kKind, context) {}

  absl::Status Execute(absl::Span<Tensor> outputs) override {
    for (int i = 0; i < num_inputs() && def().uses_variables(); ++i) {
      const Tensor* value = cast<SubstituteContext>(&context())->Find(input(i));
      if (value == nullptr) continue;
      if (&def() != &ops::kReadVariable) {
        return Blame(Invalid("cannot change a variable while a tensor stands in for it"));
      }
      SPOOL_RETURN_IF_ERROR(CheckSignature(outputs.size()));
      outputs[0] = *value;
      return absl::OkStatus();
    }
    return HandToParent(outputs);
  }
};

}  // namespace

SubstituteContext::SubstituteContext(const char* function, absl::Span<const Variable> variables,
                                     absl::Span<const Tensor> values)
    : DecoratorContext(kKind, &CurrentContext()) {
  PublicCall call(function);
  if (variables.size() != values.size()) {
    call.Refuse("got ", values.size(), " tensors for ", variables.size(), " variables");
  }
  for (size_t i = 0; i < variables.size() && !call.failed(); ++i) {
    call.Require(variables[i].cell());
    call.Require(values[i]);
    if (values[i].spec() != variables[i].spec()) {
      call.Refuse("tensor ", i, " is ", values[i], ", but its variable is ", variables[i].spec());
    }
    replacements_.push_back({variables[i].cell().handle(), &values[i]});
  }
  std::ranges::sort(replacements_, {}, &Replacement::cell);
  if (std::ranges::adjacent_find(replacements_, {}, &Replacement::cell) != replacements_.end()) {
    call.Refuse("a variable is listed twice");
  }
  failure_ = call.error();
}

const Tensor* SubstituteContext::Find(const Tensor& cell) const {
  const auto found = std::ranges::lower_bound(replacements_, cell.handle(), {}, &Replacement::cell);
  if (found == replacements_.end() || found->cell != cell.handle()) return nullptr;
  return failure_.defined() ? &failure_ : found->value;
}

OperationPtr SubstituteContext::CreateOperation() { return OperationPtr(new SubstituteOperation(this)); }

}  // namespace spool::internal
