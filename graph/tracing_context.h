// TracingContext: ops that run in it compute nothing, and are written to a graph instead.
#pragma once

#include <spool/abstract/decorator.h>
#include <spool/abstract/variable.h>
#include <spool/ir/graph.h>
#include <spool/transforms/flat.h>

#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <tuple>

namespace spool {
namespace internal {
class Tracer;
}  // namespace internal

//   TracingContext tracing(&CurrentContext());
//   const Tensor x = tracing.AddInput({DType::kF32, {8, 3}}, "x");
//   Tensor y;
//   { const ContextScope scope(tracing); y = model(x); }
//   absl::StatusOr<Graph> graph = tracing.Finish({y});
//
// Any other tensor that an op uses becomes a constant. Reads and writes of variables, and random draws, happen each
// time that the graph runs, and not while it is traced.
class TracingContext final : public DecoratorContext {
 public:
  static constexpr Kind kKind{"TracingContext", &DecoratorContext::kKind};
  static bool classof(const AbstractContext* context) { return &context->kind() == &kKind; }

  // `parent` must outlive it.
  explicit TracingContext(AbstractContext* parent);
  ~TracingContext() override;

  // A tensor that stands for the graph's next input.
  Tensor AddInput(const TensorSpec& spec, std::string name);
  // Lets Graph::Find, or Graph::FindVariable, find it.
  absl::Status Name(const Tensor& tensor, std::string name);
  absl::Status Name(const Variable& variable, std::string name) { return Name(variable.cell(), std::move(name)); }

  // Ends the trace. Its tensors can no longer be used.
  absl::StatusOr<Graph> Finish(absl::Span<const Tensor> outputs);

  OperationPtr CreateOperation() override;
  // Only the library calls this.
  internal::Tracer& tracer() const { return *tracer_; }

 private:
  std::unique_ptr<internal::Tracer> tracer_;
};

namespace internal {
absl::StatusOr<Graph> FlatTraceGraph(FlatFunction f, absl::Span<const Tensor> examples);
}  // namespace internal

// The graph of f(examples...), of which only the dtypes and shapes count. Its inputs are the tensors in the examples,
// named "x0", "x1" and so on, and its outputs are those in the result.
template <class F, class... Examples>
absl::StatusOr<Graph> TraceGraph(const F& f, const Examples&... examples) {
  std::tuple<Examples...> trees(examples...);
  const auto flat = [&](absl::Span<Tensor> inputs) {
    auto result = std::apply(f, internal::Rebuilt(trees, inputs));
    return internal::Leaves(result);
  };
  return internal::FlatTraceGraph(flat, internal::Leaves(trees));
}

}  // namespace spool
