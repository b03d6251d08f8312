#include <spool/base/quoting.h>
#include <spool/io/path.h>
#include <spool/onnx/import/listing.h>
#include <spool/onnx/import/operators.h>

#include <algorithm>

namespace spool::internal::onnx {
namespace {

std::string LineFor(const char* role, const ValueInfoProto& info) {
  const OnnxPort port{"", DTypeOfCode(info.type), info.shape};
  const std::string type = port.dtype.has_value() ? ToString(port) : NameOfCode(info.type) + ToString(port).substr(1);
  return Text(role, "\t", Printable(info.name), "\t", info.is_tensor ? type : "not a tensor", "\n");
}

// By domain and name.
using OperatorCounts = std::map<std::pair<std::string, std::string>, int64_t>;

void CountOperators(const GraphProto& graph, OperatorCounts& counts) {
  for (const NodeProto& node : graph.nodes) {
    ++counts[{node.domain, node.op}];
    for (const AttributeProto& attribute : node.attributes) {
      if (const auto* inner = std::get_if<std::shared_ptr<const GraphProto>>(&attribute.value))
        CountOperators(**inner, counts);
    }
  }
}

std::string Listing(const ModelProto& model) {
  std::string lines;
  for (const auto& [domain, version] : model.opsets)
    lines += Text("opset\t", domain.empty() ? "ai.onnx" : Printable(domain), "\t", version, "\n");
  for (const ValueInfoProto& input : model.graph.inputs) lines += LineFor("input", input);
  for (const ValueInfoProto& output : model.graph.outputs) lines += LineFor("output", output);
  for (const TensorProto& tensor : model.graph.initializers)
    lines += LineFor("initializer", {tensor.name, tensor.type, tensor.shape});
  OperatorCounts counts;
  CountOperators(model.graph, counts);
  for (const FunctionProto& function : model.functions) CountOperators(function.body, counts);
  for (const FunctionProto& function : model.functions) counts.erase({function.call.domain, function.call.op});
  for (const auto& [key, count] : counts) {
    const auto& [domain, op] = key;
    const bool known = domain.empty() && FindOperator(op) != nullptr;
    lines += Text("operator\t", Printable(domain.empty() ? op : domain + "." + op), "\t", count,
                  known ? "\n" : "\tunsupported\n");
  }
  return lines;
}

}  // namespace

absl::StatusOr<std::string> ListModel(const std::string& path) {
  std::string lines;
  const absl::Status status = Attempt([&] { lines = Listing(Required(ParseModel(Required(ReadModelFile(path))))); });
  if (!status.ok()) return Prefixed(Quoted(DisplayPath(path)), status);
  return lines;
}

}  // namespace spool::internal::onnx
