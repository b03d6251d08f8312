#include <spool/graph/control/higher_order.h>
#include <spool/graph/files/encoding.h>
#include <spool/graph/files/file_format.h>
#include <spool/graph/graph_file.h>
#include <spool/graph/graph_ops.h>
#include <spool/io/file_systems/file.h>
#include <spool/ir/node_operation.h>
#include <spool/ir/scalar/scalar_function.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise/checks.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>
#include <spool/transforms/custom_gradient.h>

#include <absl/cleanup/cleanup.h>

#include <new>

namespace spool {
namespace internal::graph_file {
namespace {

// Makes a node that has a lifted function call that function's decomposition instead.
absl::Status ReplaceByTensorOps(const Graph& graph, GraphNode& node) {
  PublicCall call("SaveGraph");
  const FunctionPtr function =
      TraceFunction(call, "lifted", SpecsOf(graph, node.inputs), [&](absl::Span<Tensor> inputs) {
        const OperationPtr op = CurrentContext().CreateOperation();
        op->Reset(*node.op);
        op->AddInputList(inputs);
        op->SetAttrs(Attrs(node.attrs));
        TensorList outputs(node.outputs.size());
        call.Check(op->Decompose(absl::MakeSpan(outputs)));
        return outputs;
      });
  if (call.failed()) return call.error().status();
  node.op = &ops::kCheckpoint;
  node.attrs = {{&attr::kFunction, function}};
  return absl::OkStatus();
}

// A function like `derivative` that fails when it runs, and whose own derivatives do.
FunctionPtr Refusing(PublicCall& call, const Graph& derivative) {
  return TraceFunction(call, "pullback", SpecsOf(derivative, derivative.inputs), [&](absl::Span<Tensor> inputs) {
    Tensor total = Scalar(0.0);
    for (const Tensor& input : inputs) total += Sum(Abs(Cast(input, Promote(input.dtype(), DType::kF64))));
    total = Requiring(Scalar(false), "a graph file keeps only three orders of a derivative that has no end", total);
    TensorList outputs;
    for (const TensorSpec& spec : SpecsOf(derivative, derivative.outputs))
      outputs.push_back(BroadcastTo(Cast(total, spec.dtype), spec.shape));
    return outputs;
  });
}

class Writer {
 public:
  Writer(Encoder& out, GraphLinks* links) : out_(out), links_(links) {}

  absl::Status PutGraph(const Graph& graph, int depth) {
    SPOOL_RETURN_IF_ERROR(Limits::CheckDepth(depth));
    SPOOL_RETURN_IF_ERROR(limits_.AddValues(std::ssize(graph.values)));
    SPOOL_RETURN_IF_ERROR(limits_.AddNodes(std::ssize(graph.nodes)));
    out_.PutSize(graph.values);
    for (const GraphValue& value : graph.values) SPOOL_RETURN_IF_ERROR(PutValue(value));
    out_.PutList(graph.inputs);
    out_.PutList(graph.outputs);
    out_.PutSize(graph.nodes);
    for (const GraphNode& node : graph.nodes) SPOOL_RETURN_IF_ERROR(PutNode(graph, node, depth));
    return absl::OkStatus();
  }

 private:
  absl::Status PutValue(const GraphValue& value) {
    out_.Put(value.name);
    out_.Put(value.spec);
    const auto* immediate = dyn_cast<ImmediateHandle>(value.constant.handle());
    if (!value.constant.defined()) {
      out_.Put(kComputed);
    } else if (links_ != nullptr && immediate == nullptr) {
      out_.Put(kLinked);
      out_.PutSize(links_->tensors);
      links_->tensors.push_back(value.constant);
    } else if (immediate != nullptr && IsHalf(immediate->dtype())) {
      // Only an f16 or bf16 immediate holds more than its element does.
      out_.Put(kImmediate);
      out_.Put(immediate->number().ToDouble());
    } else {
      out_.Put(IsVariable(value) ? kVariable : kConstant);
      return out_.PutElements(*value.constant.handle());
    }
    return absl::OkStatus();
  }

  absl::Status PutNode(const Graph& graph, GraphNode node, int depth) {
    if (ScalarFunction::In(Attrs(node.attrs)) != nullptr) SPOOL_RETURN_IF_ERROR(ReplaceByTensorOps(graph, node));
    out_.Put(node.op->name);
    out_.PutList(node.inputs);
    out_.PutList(node.outputs);
    out_.PutSize(node.attrs);
    for (const Attribute& attribute : node.attrs) {
      if (std::holds_alternative<ResourcePtr>(attribute.value)) {
        return Invalid(node.op->name,
                       " needs something of this process, such as a communicator, which no file can hold");
      }
      out_.Put(attribute);
      if (const auto* function = std::get_if<FunctionPtr>(&attribute.value))
        SPOOL_RETURN_IF_ERROR(PutFunction(graph, node, *function, depth));
    }
    if (links_ != nullptr) out_.Put(node.origin);
    return absl::OkStatus();
  }

  absl::Status PutFunction(const Graph& graph, const GraphNode& node, FunctionPtr function, int depth) {
    const bool derivative =
        (node.op == &ops::kCustomGradient || node.op == &ops::kSurrogate) && !isa<InterpretedFunction>(function.get());
    const absl::Cleanup restore = [this, outer = order_] { order_ = outer; };
    if (derivative) {
      // Its derivative is C++ code, which takes the first few of the op's inputs and then a cotangent for each result.
      Specs arguments = SpecsOf(graph, node.inputs);
      for (const TensorSpec& result : SpecsOf(graph, node.outputs)) arguments.push_back(result);
      arguments.resize(function->num_inputs());
      PublicCall call(node.op->name);
      function = TraceFunction(call, "pullback", arguments,
                               [&](absl::Span<Tensor> inputs) { return Results(function, inputs); });
      // The derivative of a solver calls that solver again.
      if (!call.failed() && ++order_ > kMaxOrder) function = Refusing(call, GraphOf(function));
      if (call.failed()) return call.error().status();
    }
    const auto* traced = dyn_cast<InterpretedFunction>(function.get());
    if (traced == nullptr) return Invalid(node.op->name, " holds a function that is not a graph");
    out_.Put(traced->name());
    return PutGraph(traced->graph(), depth + 1);
  }

  static constexpr int kMaxOrder = 3;

  Encoder& out_;
  GraphLinks* links_;
  Limits limits_;
  // How many derivatives the graph that is being written lies within.
  int order_ = 0;
};

absl::Status Save(const Graph& graph, const std::string& path) try {
  SPOOL_RETURN_IF_ERROR(graph.Check());
  Encoder body;
  SPOOL_RETURN_IF_ERROR(EncodeGraph(graph, body));
  return ReplaceFile(path, std::string(kMagic) + RawBytes(kVersion) + RawBytes(uint64_t{body.bytes().size()}) +
                               body.bytes() + RawBytes(Checksum(body.bytes())));
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("out of memory");
}

}  // namespace
}  // namespace internal::graph_file

absl::Status internal::EncodeGraph(const Graph& graph, Encoder& out, GraphLinks* links) {
  return graph_file::Writer(out, links).PutGraph(graph, 0);
}

absl::Status SaveGraph(const Graph& graph, const std::string& path) {
  return internal::ReportAbout("SaveGraph", path, internal::graph_file::Save(graph, path));
}

}  // namespace spool
