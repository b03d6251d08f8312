#include <spool/abstract/execution/public_call.h>
#include <spool/graph/trace/tracer.h>
#include <spool/graph/tracing_context.h>

namespace spool {
namespace {

class TracingOperation final : public AbstractOperation {
 public:
  static constexpr Kind kKind{"TracingOperation"};

  explicit TracingOperation(TracingContext* context) : AbstractOperation(kKind, context) {}

  absl::Status Execute(absl::Span<Tensor> outputs) override {
    return cast<TracingContext>(&context())->tracer().Record(*this, outputs);
  }
};

}  // namespace

TracingContext::TracingContext(AbstractContext* parent)
    : DecoratorContext(kKind, parent), tracer_(std::make_unique<internal::Tracer>(*this)) {}

TracingContext::~TracingContext() = default;

Tensor TracingContext::AddInput(const TensorSpec& spec, std::string name) {
  if (const absl::Status status = internal::CheckShape(spec.shape); !status.ok()) {
    return internal::PublicCall("AddInput").Fail(status);
  }
  return tracer_->AddInput(spec, std::move(name), Device());
}

absl::Status TracingContext::Name(const Tensor& tensor, std::string name) {
  internal::PublicCall call("Name", tensor);
  if (call.failed()) return call.error().status();
  const absl::Status named = tracer_->Name(tensor, std::move(name));
  return named.ok() ? named : call.Fail(named).status();
}

absl::StatusOr<Graph> TracingContext::Finish(absl::Span<const Tensor> outputs) {
  internal::PublicCall call("Finish");
  Graph graph = tracer_->Finish(call, outputs);
  if (call.failed()) return call.error().status();
  return graph;
}

OperationPtr TracingContext::CreateOperation() { return OperationPtr(new TracingOperation(this)); }

absl::StatusOr<Graph> internal::FlatTraceGraph(FlatFunction f, absl::Span<const Tensor> examples) {
  PublicCall call("TraceGraph");
  for (const Tensor& example : examples) call.Require(example);
  if (call.failed()) return call.error().status();
  Graph graph = TraceFlat(call, f, SpecsOf(examples), {.examples = examples});
  if (call.failed()) return call.error().status();
  for (size_t i = 0; i < graph.inputs.size(); ++i) graph.values[graph.inputs[i]].name = Text("x", i);
  return graph;
}

}  // namespace spool
