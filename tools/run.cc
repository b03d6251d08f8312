// spool-run MODEL INPUTS OUTPUTS: runs an ONNX model or a graph file on the arrays of a file.
#include <spool/base/message.h>
#include <spool/base/quoting.h>
#include <spool/graph/graph_file.h>
#include <spool/graph/graph_function.h>
#include <spool/ir/port_names.h>
#include <spool/onnx/onnx.h>
#include <spool/ops/cast.h>

#include "command_line.h"

namespace {

using spool::DType;
using spool::Tensor;
using spool::TensorMap;
using spool::internal::Invalid;
using spool::internal::Quoted;

constexpr std::string_view kUsage =
    "Usage: spool-run [--plugin=LIBRARY]... MODEL INPUTS.npz OUTPUTS.npz\n"
    "Runs an ONNX model or a graph file, with arrays matched by name. The unnamed inputs of a graph are input_0,\n"
    "input_1 and so on, and likewise its outputs. INPUTS may be safetensors too. Any of the files may be a URL.\n";

// NumPy has no bf16.
Tensor Adapted(const Tensor& given, std::optional<DType> wanted) {
  return wanted == DType::kBF16 && given.dtype() == DType::kF32 ? Cast(given, DType::kBF16) : given;
}

absl::StatusOr<TensorMap> RunOnnx(const std::string& path, TensorMap inputs) {
  const absl::StatusOr<spool::OnnxModel> model = spool::LoadOnnx(path);
  SPOOL_RETURN_IF_ERROR(model.status());
  for (const spool::OnnxPort& port : model->inputs()) {
    if (inputs.contains(port.name)) inputs[port.name] = Adapted(inputs[port.name], port.dtype);
  }
  return (*model)(inputs);
}

absl::StatusOr<TensorMap> RunGraph(const std::string& path, TensorMap inputs) {
  const absl::StatusOr<spool::Graph> graph = spool::LoadGraph(path);
  SPOOL_RETURN_IF_ERROR(graph.status());
  std::vector<Tensor> arguments;
  for (const std::string& name : spool::internal::InputNames(*graph)) {
    const auto found = inputs.extract(name);
    if (found.empty()) return Invalid("the input ", Quoted(name), " is missing");
    arguments.push_back(Adapted(found.mapped(), graph->values[graph->inputs[arguments.size()]].spec.dtype));
  }
  if (!inputs.empty()) return Invalid("the graph has no input ", Quoted(inputs.begin()->first));
  const absl::StatusOr<spool::FunctionPtr> function = MakeFunction("graph", *graph);
  SPOOL_RETURN_IF_ERROR(function.status());
  std::vector<Tensor> results(graph->outputs.size());
  (*function)->Call(arguments, absl::MakeSpan(results));
  TensorMap outputs;
  for (const std::string& name : spool::internal::OutputNames(*graph)) outputs.emplace(name, results[outputs.size()]);
  return outputs;
}

absl::Status Run(const std::vector<std::string>& files) {
  absl::StatusOr<TensorMap> inputs = spool::LoadTensors(files[1]);
  SPOOL_RETURN_IF_ERROR(inputs.status());
  const absl::StatusOr<TensorMap> outputs =
      (StartOf(files[0]) == "SPOOLGRF" ? RunGraph : RunOnnx)(files[0], *std::move(inputs));
  SPOOL_RETURN_IF_ERROR(outputs.status());
  for (const auto& [name, output] : *outputs) SPOOL_RETURN_IF_ERROR(output.status());
  return SaveNpz(*outputs, files[2]);
}

}  // namespace

int main(int argc, char** argv) { return RunTool({"spool-run", kUsage, 3, Run}, argc, argv); }
