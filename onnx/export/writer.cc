#include <spool/abstract/state/variable_cell.h>
#include <spool/abstract/strided_handle.h>
#include <spool/graph/trace/tracer.h>
#include <spool/ir/node_operation.h>
#include <spool/onnx/export/writer.h>
#include <spool/onnx/format/refusal.h>
#include <spool/ops/complex.h>
#include <spool/ops/create.h>
#include <spool/ops/op_list.h>
#include <spool/ops/slice.h>

#include <algorithm>

namespace spool::internal::onnx {
namespace {

const NodeWriter* FindWriter(const OpDef& op) {
  if (IsBuiltInElementwise(op)) return ElementwiseWriter(op);
  for (const auto table : {ArrayWriters(), ControlWriters(), NetworkWriters()}) {
    const auto found = std::ranges::find(table, &op, &NodeWriter::op);
    if (found != table.end()) return &*found;
  }
  return nullptr;
}

Graph InWritableOps(const Graph& graph) {
  PublicCall call("SaveOnnx");
  Graph lowered = TraceAgain(call, graph, [](const AbstractOperation& op) { return FindWriter(op.def()) != nullptr; });
  if (call.failed()) Require(call.error().status());
  Prune(lowered);
  return lowered;
}

// A constant that is broadcast stays so.
std::string WriteCompactly(Writer& write, const Tensor& constant) {
  const auto* const array = dyn_cast<StridedHandle>(constant.handle());
  Tensor distinct = constant;
  for (int axis = 0; array != nullptr && axis < constant.rank(); ++axis) {
    if (array->strides()[axis] == 0) distinct = Slice(distinct, axis, 0, 1);
  }
  const std::string name = write.Constant(distinct);
  return distinct.shape() == constant.shape() ? name
                                              : write("Expand", {name, write.Vector(AsIntegers(constant.shape()))});
}

DType Wide(DType dtype) { return SizeOf(dtype) == 1 ? DType::kI32 : Widened(dtype); }

Names WriteNode(const NodeWriter& writer, NodeCall call) {
  if (!writer.widens) return writer.write(call);
  const GraphNode& node = call.node;
  const auto dtype_of = [&](ValueId id) { return call.graph.values[id].spec.dtype; };
  const bool compares = IsBuiltInElementwise(*node.op) && !KeepsDType(*node.op) && node.op != &ops::kWhere;
  call.dtype = Wide(dtype_of(compares ? node.inputs[0] : node.outputs[0]));
  for (size_t i = node.op == &ops::kWhere ? 1 : 0; i < call.in.size(); ++i)
    call.in[i] = call.write.Cast(call.in[i], dtype_of(node.inputs[i]), Wide(dtype_of(node.inputs[i])));
  Names results = writer.write(call);
  if (!compares) results[0] = call.write.Cast(results[0], call.dtype, dtype_of(node.outputs[0]));
  return results;
}

}  // namespace

Writer::Writer(const Names& ports, NamesOfCells variable_names)
    : taken_(ports.begin(), ports.end()), variable_names_(std::move(variable_names)) {}

Names Writer::Inline(const Graph& graph, const Names& inputs) {
  const Graph lowered = InWritableOps(graph);
  const std::vector<int> uses = CountUses(lowered);
  Names names(lowered.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) names[lowered.inputs[i]] = inputs[i];
  // Complex values can be written only from one of these views to the other, as pairs.
  std::vector<bool> is_pairs(lowered.values.size());
  const auto names_of = [&](const std::vector<ValueId>& ids, bool takes_pairs = false) {
    Names found;
    for (const ValueId id : ids) {
      const GraphValue& value = lowered.values[id];
      if (names[id].empty() && IsVariable(value)) names[id] = NameOfVariable(value, graph);
      if (names[id].empty() && value.constant.defined()) {
        is_pairs[id] = IsComplex(value.spec.dtype);
        names[id] = WriteCompactly(*this, is_pairs[id] ? ViewAsReal(value.constant) : value.constant);
      }
      if (IsComplex(value.spec.dtype) && !(takes_pairs && is_pairs[id])) lacking_.insert("complex numbers");
      found.push_back(names[id]);
    }
    return found;
  };
  for (const GraphNode& node : lowered.nodes) {
    if (node.writes_variables()) {
      Refuse("it writes a variable or draws random numbers, which an ONNX model cannot. For a model in training mode, ",
             "call nn::SetTraining(model, false) first");
    }
    const NodeWriter* const writer = FindWriter(*node.op);
    if (writer == nullptr) lacking_.insert(node.op->name);
    if (writer == nullptr || node.outputs.empty()) continue;
    const Names results =
        WriteNode(*writer, {*this, lowered, node, names_of(node.inputs, node.op == &ops::kViewAsReal),
                            lowered.values[node.outputs[0]].spec.dtype, uses[node.outputs.back()] > 0});
    is_pairs[node.outputs[0]] = node.op == &ops::kViewAsComplex;
    for (size_t i = 0; i < results.size(); ++i) names[node.outputs[i]] = results[i];
  }
  return names_of(lowered.outputs);
}

std::string Writer::NameOfVariable(const GraphValue& cell, const Graph& named) {
  std::string& name = written_variables_[cell.constant.handle()];
  if (!name.empty()) return name;
  std::string& wanted = variable_names_[cell.constant.handle()];
  for (const GraphValue& value : named.values) {
    if (wanted.empty() && value.constant.handle() == cell.constant.handle()) wanted = value.name;
  }
  name = NewName(wanted.empty() ? Text("weight_", variables_.size()) : wanted);
  variables_.push_back({name, cell.constant});
  return name;
}

EncodedGraph Writer::Subgraph(const std::vector<DType>& inputs, const std::vector<DType>& outputs,
                              absl::FunctionRef<Names(const Names& inputs)> body) {
  std::string outer = std::exchange(nodes_, EncodeGraphName(NewName()));
  Names arguments;
  for (const DType dtype : inputs) {
    // Only a Loop has inputs, and ONNX Runtime must be told that its first two are scalars.
    const std::optional<Shape> shape = arguments.size() < 2 ? std::optional(Shape()) : std::nullopt;
    nodes_ += EncodePort(true, arguments.emplace_back(NewName()), dtype, shape);
  }
  const Names results = body(arguments);
  for (size_t i = 0; i < outputs.size(); ++i) {
    // An output must be made within the graph, and only once.
    const std::string own = (*this)("Identity", {results[i]});
    nodes_ += EncodePort(false, own, outputs[i]);
  }
  return {std::exchange(nodes_, std::move(outer))};
}

Names Writer::Node(std::string_view op, const Names& inputs, size_t outputs, const WrittenAttributes& attributes) {
  Names results(outputs);
  for (std::string& result : results) result = NewName();
  nodes_ += EncodeNode(op, inputs, results, attributes);
  return results;
}

std::string Writer::Constant(Tensor value) {
  constants_.push_back({NewName(), std::move(value)});
  return constants_.back().name;
}

std::string Writer::Scalar(double value, DType dtype) { return Constant(Full({}, value, dtype)); }
std::string Writer::Index(int64_t value) { return Constant(spool::Scalar(value)); }
std::string Writer::Vector(absl::Span<const int64_t> values) { return Constant(spool::Constant(values)); }

std::string Writer::Cast(const std::string& x, DType from, DType to) {
  return from == to ? x : (*this)("Cast", {x}, {{"to", CodeOfDType(to)}});
}

std::string Writer::Reshape(const std::string& x, const Shape& shape) {
  return (*this)("Reshape", {x, Vector(AsIntegers(shape))}, {{"allowzero", 1}});
}

std::string Writer::Flip(const std::string& x, const Integers& axes) {
  if (axes.empty()) return x;
  const auto each = [&](int64_t value) { return Vector(Integers(axes.size(), value)); };
  return (*this)("Slice", {x, each(-1), each(INT64_MIN), Vector(axes), each(-1)});
}

std::string Writer::NewName(std::string wanted) {
  if (wanted.empty()) wanted = Text("v", taken_.size());
  while (!taken_.insert(wanted).second) wanted += "_";
  return wanted;
}

}  // namespace spool::internal::onnx
