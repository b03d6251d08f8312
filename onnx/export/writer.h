// Writer: turns a graph into ONNX's nodes.
//
// Whatever may depend on the size of a batch goes into constants, and never into attributes or names. So the traces of
// one function at several sizes give the same nodes, and differ only there.
#pragma once

#include <spool/ir/graph.h>
#include <spool/onnx/export/encoding.h>

#include <map>
#include <set>

namespace spool::internal::onnx {

class Writer {
 public:
  struct Named {
    std::string name;
    Tensor value;
  };
  using NamesOfCells = std::map<const AbstractTensorHandle*, std::string>;

  // It makes up none of the names in `ports`.
  Writer(const Names& ports, NamesOfCells variable_names);

  // Writes the nodes of `graph`, and gives its outputs.
  Names Inline(const Graph& graph, const Names& inputs);
  // A graph for an attribute, with the nodes that `body` writes. Those may use any value that is known here.
  EncodedGraph Subgraph(const std::vector<DType>& inputs, const std::vector<DType>& outputs,
                        absl::FunctionRef<Names(const Names& inputs)> body);

  Names Node(std::string_view op, const Names& inputs, size_t outputs, const WrittenAttributes& attributes = {});
  std::string operator()(std::string_view op, const Names& inputs, const WrittenAttributes& attributes = {}) {
    return Node(op, inputs, 1, attributes)[0];
  }

  std::string Constant(Tensor value);
  std::string Scalar(double value, DType dtype);
  std::string Index(int64_t value);
  std::string Vector(absl::Span<const int64_t> values);
  std::string Cast(const std::string& x, DType from, DType to);
  std::string Reshape(const std::string& x, const Shape& shape);
  std::string Flip(const std::string& x, const Integers& axes);

  std::string NewName(std::string wanted = "");

  const std::string& nodes() const { return nodes_; }
  const std::vector<Named>& constants() const { return constants_; }
  const std::vector<Named>& variables() const { return variables_; }
  // The ops that it had to leave out.
  const std::set<std::string>& lacking() const { return lacking_; }

 private:
  std::string NameOfVariable(const GraphValue& cell, const Graph& named);

  std::set<std::string> taken_;
  NamesOfCells variable_names_;
  std::string nodes_;
  std::vector<Named> constants_;
  std::vector<Named> variables_;
  NamesOfCells written_variables_;
  std::set<std::string> lacking_;
};

// One node that is being written.
struct NodeCall {
  const Shape& in_shape(size_t i) const { return graph.values[node.inputs[i]].spec.shape; }
  const Shape& out_shape(size_t i = 0) const { return graph.values[node.outputs[i]].spec.shape; }
  template <class T>
  const T& attr(const Attr<T>& key) const {
    return node.attr(key);
  }

  Writer& write;
  const Graph& graph;
  const GraphNode& node;
  Names in;
  // What it computes in: the dtype of its result, or for a comparison that of its inputs, widened if its op is.
  DType dtype;
  // Whether anything uses its last output.
  bool uses_last;
};

struct NodeWriter {
  const OpDef* op;
  Names (*write)(const NodeCall& call);
  // Runtimes have few kernels for the dtypes of 16 and 8 bits, so most ops are written in f32 or i32, between casts.
  bool widens = true;
};

// For an op that ONNX has under the same name.
inline Names WriteNamesake(const NodeCall& call) { return {call.write(call.node.op->name, call.in)}; }

absl::Span<const NodeWriter> ArrayWriters();
absl::Span<const NodeWriter> ControlWriters();
absl::Span<const NodeWriter> NetworkWriters();
// Null if ONNX cannot compute it.
const NodeWriter* ElementwiseWriter(const OpDef& op);

inline Integers AsIntegers(const Dims& dims) { return {dims.begin(), dims.end()}; }

}  // namespace spool::internal::onnx
