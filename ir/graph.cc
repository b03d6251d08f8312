#include <spool/abstract/strided_handle.h>
#include <spool/abstract/tensors/future_handle.h>
#include <spool/base/message.h>
#include <spool/base/quoting.h>
#include <spool/ir/graph.h>
#include <spool/ir/node_operation.h>

#include <algorithm>

namespace spool {
namespace {

using internal::Invalid;
using internal::IsVariable;
using internal::Prefixed;
using internal::Text;

bool InRange(const Graph& graph, ValueId id) { return id >= 0 && id < std::ssize(graph.values); }

// Follows which values exist yet, as the graph is read from its start.
class Checker {
 public:
  explicit Checker(const Graph& graph) : graph_(graph), made_(graph.values.size()) {}

  absl::Status Run() {
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      const GraphValue& value = graph_.values[id];
      SPOOL_RETURN_IF_ERROR(internal::CheckShape(value.spec.shape));
      if (!value.constant.defined()) continue;
      const AbstractTensorHandle* handle = value.constant.handle();
      const bool stored =
          handle->device() && !isa<internal::WrapperHandle>(handle) && !isa<internal::FutureHandle>(handle);
      const bool plain = stored || isa<StridedHandle>(handle) || IsVariable(value);
      if (!plain || value.constant.spec() != value.spec) {
        return Invalid("constant ", id, " is not a plain ", value.spec);
      }
      made_[id] = true;
    }
    for (const ValueId input : graph_.inputs) SPOOL_RETURN_IF_ERROR(Make(input));
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      if (absl::Status status = CheckNode(graph_.nodes[i]); !status.ok()) return Prefixed(Text("node ", i), status);
    }
    for (const ValueId output : graph_.outputs) SPOOL_RETURN_IF_ERROR(Use(output, /*may_be_variable=*/false));
    return absl::OkStatus();
  }

 private:
  absl::Status Make(ValueId id) {
    if (!InRange(graph_, id) || made_[id]) return Invalid("value ", id, " is not in the graph, or is made twice");
    made_[id] = true;
    return absl::OkStatus();
  }

  absl::Status Use(ValueId id, bool may_be_variable) const {
    if (!InRange(graph_, id) || !made_[id]) return Invalid("value ", id, " is used before it is made");
    if (IsVariable(graph_.values[id]) && !may_be_variable) {
      return Invalid("variable ", id, " is used without being read");
    }
    return absl::OkStatus();
  }

  absl::Status CheckNode(const GraphNode& node) {
    if (node.op == nullptr || node.outputs.empty()) return Invalid("a node needs an op and a result");
    for (const ValueId input : node.inputs) SPOOL_RETURN_IF_ERROR(Use(input, node.op->uses_variables()));
    for (const Attribute& attribute : node.attrs) {
      const bool declared = attribute.key != nullptr && std::ranges::count(node.op->attrs, attribute.key) > 0;
      if (!declared || attribute.key->type != attribute.value.index()) {
        return Invalid("an attribute does not fit ", node.op->name);
      }
    }
    internal::PooledVector<TensorSpec> specs(node.outputs.size());
    SPOOL_RETURN_IF_ERROR(internal::NodeOperation(graph_, node).InferOutputs(absl::MakeSpan(specs)));
    for (size_t i = 0; i < specs.size(); ++i) {
      SPOOL_RETURN_IF_ERROR(Make(node.outputs[i]));
      const TensorSpec& declared = graph_.values[node.outputs[i]].spec;
      if (declared != specs[i]) return Invalid(node.op->name, " gives ", specs[i], ", not ", declared);
    }
    return absl::OkStatus();
  }

  const Graph& graph_;
  std::vector<bool> made_;
};

// Fills in the values of `graph` that the mapped inputs of `other` become.
absl::Status MapInputs(const Graph& graph, const Graph& other, absl::Span<const InputMapping> mappings,
                       std::vector<ValueId>& renamed) {
  for (const InputMapping& mapping : mappings) {
    const std::string name = internal::Quoted(mapping.input);
    const auto input =
        std::ranges::find(other.inputs, mapping.input, [&](ValueId id) { return other.values[id].name; });
    if (input == other.inputs.end()) return Invalid("the graph has no input named ", name);
    if (renamed[*input] != kNoValue) return Invalid("the input ", name, " is mapped twice");
    const TensorSpec& wanted = other.values[*input].spec;
    if (!InRange(graph, mapping.value) || graph.values[mapping.value].spec != wanted ||
        IsVariable(graph.values[mapping.value])) {
      return Invalid("the input ", name, " is ", wanted, ", and value ", mapping.value, " is not");
    }
    renamed[*input] = mapping.value;
  }
  return absl::OkStatus();
}

}  // namespace

ValueId Graph::AddValue(GraphValue value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size()) - 1;
}

ValueId Graph::AddInput(const TensorSpec& spec, std::string name) {
  return inputs.emplace_back(AddValue({spec, std::move(name)}));
}

absl::StatusOr<std::vector<ValueId>> Graph::AddNode(GraphNode node, int num_outputs) {
  const auto exists = [&](ValueId id) { return InRange(*this, id); };
  if (node.op == nullptr || num_outputs < 1 || !std::ranges::all_of(node.inputs, exists)) {
    return Invalid("AddNode: a node needs an op, a result, and inputs that are values of the graph");
  }
  std::vector<TensorSpec> specs(num_outputs);
  SPOOL_RETURN_IF_ERROR(internal::NodeOperation(*this, node).InferOutputs(absl::MakeSpan(specs)));
  node.outputs.clear();
  for (const TensorSpec& spec : specs) node.outputs.push_back(AddValue({spec}));
  return nodes.emplace_back(std::move(node)).outputs;
}

absl::StatusOr<std::vector<ValueId>> Graph::Import(const Graph& other, std::string_view prefix,
                                                   absl::Span<const InputMapping> mappings) {
  if (&other == this) return Import(Graph(other), prefix, mappings);
  const std::string folder = Text(prefix, "/");
  std::vector<ValueId> renamed(other.values.size(), kNoValue);
  absl::Status status = other.Check();
  if (status.ok()) status = MapInputs(*this, other, mappings, renamed);
  if (prefix.empty() ||
      std::ranges::any_of(values, [&](const GraphValue& value) { return value.name.starts_with(folder); })) {
    status.Update(Invalid("the prefix ", internal::Quoted(prefix), " is empty or in use"));
  }
  if (!status.ok()) return Prefixed("Import", status);

  const auto first_new = static_cast<ValueId>(values.size());
  for (size_t id = 0; id < renamed.size(); ++id) {
    const GraphValue& value = other.values[id];
    if (renamed[id] == kNoValue) {
      renamed[id] = AddValue({value.spec, value.name.empty() ? "" : folder + value.name, value.constant});
    }
  }
  const auto translated = [&](std::vector<ValueId> ids) {
    for (ValueId& id : ids) id = renamed[id];
    return ids;
  };
  for (const ValueId input : translated(other.inputs)) {
    if (input >= first_new) inputs.push_back(input);
  }
  for (const GraphNode& node : other.nodes) {
    nodes.push_back({node.op, translated(node.inputs), translated(node.outputs), node.attrs, node.origin});
  }
  return translated(other.outputs);
}

ValueId Graph::Find(std::string_view name) const {
  const auto found = std::ranges::find(values, name, &GraphValue::name);
  return found != values.end() && !name.empty() ? static_cast<ValueId>(found - values.begin()) : kNoValue;
}

Variable Graph::FindVariable(std::string_view name) const {
  const ValueId id = Find(name);
  return id != kNoValue ? Variable::FromCell(values[id].constant) : Variable();
}

absl::Status Graph::Check() const { return Checker(*this).Run(); }

}  // namespace spool
