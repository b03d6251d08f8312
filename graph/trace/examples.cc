#include <spool/abstract/error.h>
#include <spool/graph/graph_function.h>
#include <spool/graph/trace/examples.h>
#include <spool/graph/trace/traced_handle.h>
#include <spool/ir/evaluate.h>
#include <spool/ops/slice.h>

namespace spool::internal {
namespace {

// Takes the first entry along each leading axis that `spec` does not have.
Tensor FirstEntry(Tensor x, const TensorSpec& spec) {
  const ContextScope below_transforms(BaseContext());
  while (x.rank() > spec.shape.size() && x.dim(0) > 0) x = Select(x, 0, 0);
  return x.defined() && !CarriesError(x) && x.spec() == spec ? x : Tensor();
}

}  // namespace

Tensor Tracer::Evaluate(ValueId id) {
  const auto source = [&](ValueId input) {
    const absl::Span<const Tensor> given = options_.examples.empty() ? options_.arguments : options_.examples;
    const auto position = static_cast<size_t>(std::ranges::find(graph_.inputs, input) - graph_.inputs.begin());
    Tensor argument = position < given.size() ? given[position] : Tensor();
    for (size_t i = 0; options_.captures != nullptr && i < options_.captures->size(); ++i) {
      const auto captured = known_.find((*options_.captures)[i].handle());
      if (captured != known_.end() && captured->second == input) argument = (*options_.captures)[i];
    }
    return FirstEntry(ExampleOf(argument), graph_.values[input].spec);
  };
  const ContextScope below_transforms(BaseContext());
  evaluated_.resize(graph_.values.size());
  return EvaluateValue(graph_, id, evaluated_, source);
}

Tensor ExampleOf(const Tensor& tensor) {
  if (const auto* traced = dyn_cast<TracedHandle>(tensor.handle()))
    return traced->left_over() ? Tensor() : traced->tracer().Evaluate(traced->id());
  const auto* wrapper = dyn_cast<WrapperHandle>(tensor.handle());
  return wrapper != nullptr ? FirstEntry(ExampleOf(wrapper->value()), tensor.spec()) : tensor;
}

}  // namespace spool::internal
