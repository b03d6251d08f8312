#include <spool/abstract/state/variable_cell.h>
#include <spool/base/quoting.h>
#include <spool/graph/graph_function.h>
#include <spool/graph/tracing_context.h>
#include <spool/io/file_systems/file.h>
#include <spool/io/formats/stored_tensor.h>
#include <spool/ir/port_names.h>
#include <spool/onnx/export/free_batch.h>
#include <spool/onnx/format/refusal.h>
#include <spool/onnx/onnx.h>
#include <spool/ops/create.h>

#include <absl/strings/str_join.h>

#include <algorithm>

namespace spool {
namespace internal::onnx {
namespace {

using Function = std::function<TensorMap(const TensorMap&)>;

// One graph, or the traces of one function at each of kTracedBatches.
class Export {
 public:
  explicit Export(const std::vector<nn::NamedVariable>& variables) {
    for (const auto& [name, variable] : variables) variable_names_.emplace(variable.cell().handle(), name);
  }

  // Gives whether it has the same nodes as the graph before.
  bool Add(const Graph& graph, const Names& inputs, const Names& outputs) {
    Names ports = inputs;
    ports.insert(ports.end(), outputs.begin(), outputs.end());
    for (const std::string& name : ports) {
      if (name.empty() || !IsUtf8(name) || std::ranges::count(ports, name) > 1)
        Refuse("the name ", Quoted(name), " is empty, is not UTF-8, or is that of both an input and an output");
    }
    Writer& write = writers_.emplace_back(ports, variable_names_);
    const Names results = write.Inline(graph, inputs);
    if (!write.lacking().empty()) Refuse("Spool cannot write these as ONNX: ", absl::StrJoin(write.lacking(), ", "));
    std::string ending;
    for (size_t i = 0; i < outputs.size(); ++i) ending += EncodeNode("Identity", {results[i]}, {outputs[i]});
    std::string nodes = write.nodes() + ending;
    if (writers_.size() > 1 && nodes != nodes_) return false;
    nodes_ = std::move(nodes);
    ports_.resize(ports.size());
    for (size_t i = 0; i < ports.size(); ++i) {
      const bool is_input = i < inputs.size();
      const TensorSpec& spec = graph.values[is_input ? graph.inputs[i] : graph.outputs[i - inputs.size()]].spec;
      ports_[i] = {ports[i], is_input, spec.dtype, std::move(ports_[i].shapes)};
      ports_[i].shapes.push_back(spec.shape);
    }
    return true;
  }

  bool FreeBatch(const std::string& input) {
    return (constants_ = ConstantsForAnyBatch(absl::MakeSpan(writers_), input)).has_value();
  }

  std::vector<OnnxPort> Save(const std::string& path) const {
    const Writer& write = writers_[0];
    // Besides its elements, a tensor takes less than this.
    constexpr int64_t kOverhead = 1024;
    int64_t bytes = std::ssize(nodes_);
    std::vector<Variable> variables;
    for (const auto& [name, cell] : write.variables()) {
      if (!IsUtf8(name)) Refuse("the name ", Quoted(name), " is not UTF-8");
      variables.push_back(Variable::FromCell(cell));
      bytes += cell.size() * SizeOf(cell.dtype()) + kOverhead;
    }
    for (const auto& [name, value] : write.constants()) bytes += value.size() * SizeOf(value.dtype());
    Require(CheckSize("the model", bytes, kMaxModelBytes));

    Names parts = {EncodeGraphName("spool") + constants_.value_or("")};
    for (const auto& [name, value] : write.constants()) {
      if (!constants_.has_value()) parts.push_back(EncodeNode("Constant", {}, {name}, {{"value", value}}));
    }
    parts.push_back(nodes_);
    const TensorList values = Snapshot(variables);
    for (size_t i = 0; i < values.size(); ++i) parts.push_back(EncodeInitializer(write.variables()[i].name, values[i]));
    std::vector<OnnxPort> inputs;
    for (const auto& [name, is_input, dtype, shapes] : ports_) {
      parts.push_back(EncodePort(is_input, name, dtype, ShapeForAnyBatch(shapes)));
      if (is_input) inputs.push_back({name, dtype, ShapeForAnyBatch(shapes)});
    }

    bytes = 0;
    for (const std::string& part : parts) bytes += std::ssize(part);
    parts.insert(parts.begin(), EncodeModelHead(bytes));
    Require(CheckSize("the model", bytes + parts[0].size(), kMaxModelBytes));
    Require(ReplaceFile(path, [&](WritableFile& file) {
      for (const std::string& part : parts) SPOOL_RETURN_IF_ERROR(file.Append(part));
      return absl::OkStatus();
    }));
    return inputs;
  }

 private:
  struct Port {
    std::string name;
    bool is_input;
    DType dtype;
    // In each graph.
    std::vector<Shape> shapes;
  };

  Writer::NamesOfCells variable_names_;
  std::vector<Writer> writers_;
  std::string nodes_;
  std::vector<Port> ports_;
  // The nodes that make them, if the batch is free.
  std::optional<std::string> constants_;
};

Names KeysOf(const TensorMap& tensors) {
  Names keys;
  for (const auto& [name, tensor] : tensors) keys.push_back(name);
  return keys;
}

bool AddTrace(Export& model, const Function& f, const TensorMap& examples, const std::string& hint) {
  Names outputs;
  const auto noting = [&](const TensorMap& inputs) {
    TensorMap results = f(inputs);
    outputs = KeysOf(results);
    return results;
  };
  const absl::StatusOr<Graph> graph = TraceGraph(noting, examples);
  if (!graph.ok()) Require({graph.status().code(), Text(graph.status().message(), hint)});
  if (outputs.empty()) Refuse("the function gives no tensor");
  return model.Add(*graph, KeysOf(examples), outputs);
}

std::vector<OnnxPort> SaveFunction(const Function& f, const TensorMap& examples, const std::string& path,
                                   const SaveOnnxOptions& options) {
  for (const std::string& name : options.unbatched) {
    if (!examples.contains(name)) Refuse("`unbatched` names ", Quoted(name), ", which is not an input");
  }
  const std::string hint = "; name in `unbatched` each input whose first axis is not the batch, or must keep its size";
  Export fixed(options.names);
  AddTrace(fixed, f, examples, "");
  Names batched;
  for (const auto& [name, example] : examples) {
    if (example.rank() == 0 || std::ranges::count(options.unbatched, name) > 0) continue;
    batched.push_back(name);
    if (example.dim(0) != examples.at(batched[0]).dim(0))
      Refuse(Quoted(batched[0]), " and ", Quoted(name), " have batches of different sizes", hint);
  }
  if (batched.empty()) return fixed.Save(path);

  Export free(options.names);
  for (const int64_t batch : kTracedBatches) {
    TensorMap resized = examples;
    for (const std::string& name : batched) {
      const TensorDeviceScope placed(examples.at(name));
      resized[name] = Zeros(resized[name].shape().With(0, batch), resized[name].dtype());
    }
    if (!AddTrace(free, f, resized, Text(", with a batch of ", batch, hint))) return fixed.Save(path);
  }
  return (free.FreeBatch(batched[0]) ? free : fixed).Save(path);
}

}  // namespace
}  // namespace internal::onnx

absl::Status SaveOnnx(const Graph& graph, const std::string& path) {
  const ContextScope below_transforms(internal::BaseContext());
  return internal::ReportAbout("SaveOnnx", path, internal::onnx::Attempt([&] {
                                 internal::onnx::Require(graph.Check());
                                 internal::onnx::Export model({});
                                 model.Add(graph, internal::InputNames(graph), internal::OutputNames(graph));
                                 model.Save(path);
                               }));
}

absl::StatusOr<std::vector<OnnxPort>> SaveOnnx(const std::function<TensorMap(const TensorMap&)>& f,
                                               const TensorMap& examples, const std::string& path,
                                               const SaveOnnxOptions& options) {
  const ContextScope below_transforms(internal::BaseContext());
  std::vector<OnnxPort> inputs;
  const absl::Status status =
      internal::onnx::Attempt([&] { inputs = internal::onnx::SaveFunction(f, examples, path, options); });
  if (!status.ok()) return internal::ReportAbout("SaveOnnx", path, status);
  return inputs;
}

}  // namespace spool
