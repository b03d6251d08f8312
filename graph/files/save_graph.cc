#include <spool/graph/control/higher_order.h>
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

template <class T>
std::string Raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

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
  const std::string& bytes() const { return bytes_; }

  absl::Status PutGraph(const Graph& graph, int depth) {
    SPOOL_RETURN_IF_ERROR(Limits::CheckDepth(depth));
    SPOOL_RETURN_IF_ERROR(limits_.AddValues(std::ssize(graph.values)));
    SPOOL_RETURN_IF_ERROR(limits_.AddNodes(std::ssize(graph.nodes)));
    Put(std::ssize(graph.values));
    for (const GraphValue& value : graph.values) SPOOL_RETURN_IF_ERROR(PutValue(value));
    PutList(graph.inputs);
    PutList(graph.outputs);
    Put(std::ssize(graph.nodes));
    for (GraphNode node : graph.nodes) {
      if (ScalarFunction::In(Attrs(node.attrs)) != nullptr) SPOOL_RETURN_IF_ERROR(ReplaceByTensorOps(graph, node));
      Put(std::string(node.op->name));
      PutList(node.inputs);
      PutList(node.outputs);
      Put(std::ssize(node.attrs));
      for (const Attribute& attribute : node.attrs) {
        Put(std::string(attribute.key->name));
        Put(static_cast<int64_t>(attribute.value.index()));
        SPOOL_RETURN_IF_ERROR(
            std::visit([&](const auto& value) { return PutAttribute(graph, node, value, depth); }, attribute.value));
      }
    }
    return absl::OkStatus();
  }

 private:
  // Seven bits to a byte, lowest first, after the sign has been moved to the lowest bit.
  void Put(int64_t number) {
    uint64_t bits = (static_cast<uint64_t>(number) << 1) ^ static_cast<uint64_t>(number >> 63);
    for (; bits >= 0x80; bits >>= 7) bytes_.push_back(static_cast<char>(bits | 0x80));
    bytes_.push_back(static_cast<char>(bits));
  }
  void Put(bool value) { Put(int64_t{value}); }
  void Put(double value) { bytes_ += Raw(value); }
  void Put(DType dtype) { Put(int64_t{std::ranges::find(kFileDTypes, dtype) - kFileDTypes}); }
  void Put(const Dims& dims) { PutList(dims); }
  void Put(const std::string& text) {
    Put(std::ssize(text));
    bytes_ += text;
  }
  template <class List>
  void PutList(const List& list) {
    Put(static_cast<int64_t>(list.size()));
    for (const int64_t entry : list) Put(entry);
  }

  absl::Status PutValue(const GraphValue& value) {
    Put(value.name);
    Put(value.spec.dtype);
    Put(value.spec.shape);
    const auto* immediate = dyn_cast<ImmediateHandle>(value.constant.handle());
    // Only an f16 or bf16 immediate holds more than its element does.
    const bool precise = immediate != nullptr && IsHalf(immediate->dtype());
    Put(int64_t{!value.constant.defined() ? kComputed
                                          : (IsVariable(value) ? kVariable : (precise ? kImmediate : kConstant))});
    if (precise) Put(immediate->number().ToDouble());
    if (precise || !value.constant.defined()) return absl::OkStatus();
    const size_t start = bytes_.size();
    bytes_.resize(start + value.constant.size() * SizeOf(value.spec.dtype));
    return value.constant.handle()->CopyToHost(bytes_.data() + start);
  }

  template <class Value>
  absl::Status PutAttribute(const Graph&, const GraphNode&, const Value& value, int) {
    Put(value);
    return absl::OkStatus();
  }

  static absl::Status PutAttribute(const Graph&, const GraphNode& node, const ResourcePtr&, int) {
    return Invalid(node.op->name, " needs something of this process, such as a communicator, which no file can hold");
  }

  absl::Status PutAttribute(const Graph& graph, const GraphNode& node, FunctionPtr function, int depth) {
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
    Put(traced->name());
    return PutGraph(traced->graph(), depth + 1);
  }

  static constexpr int kMaxOrder = 3;

  Limits limits_;
  // How many derivatives the graph that is being written lies within.
  int order_ = 0;
  std::string bytes_;
};

absl::Status Save(const Graph& graph, const std::string& path) try {
  SPOOL_RETURN_IF_ERROR(graph.Check());
  Writer body;
  SPOOL_RETURN_IF_ERROR(body.PutGraph(graph, 0));
  return ReplaceFile(path, std::string(kMagic) + Raw(kVersion) + Raw(uint64_t{body.bytes().size()}) + body.bytes() +
                               Raw(Checksum(body.bytes())));
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("out of memory");
}

}  // namespace
}  // namespace internal::graph_file

absl::Status SaveGraph(const Graph& graph, const std::string& path) {
  return internal::ReportAbout("SaveGraph", path, internal::graph_file::Save(graph, path));
}

}  // namespace spool
