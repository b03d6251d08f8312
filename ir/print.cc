// Writes graphs as text and as Graphviz. Names are escaped, so that they cannot be read as anything else.
#include <spool/base/message.h>
#include <spool/base/quoting.h>
#include <spool/ir/graph.h>
#include <spool/ir/interpreted_function.h>
#include <spool/ir/node_operation.h>

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <ostream>

namespace spool {
namespace {

using internal::Text;

std::string Escaped(const std::string& name) { return internal::Printable(absl::Utf8SafeCEscape(name)); }

// "%4: f32[2,3]", with the name in quotes if there is one.
std::string Declaration(const Graph& graph, ValueId id) {
  const GraphValue& value = graph.values[id];
  return Text("%", id, value.name.empty() ? "" : " \"" + Escaped(value.name) + "\"", ": ", value.spec);
}

std::string Declarations(const Graph& graph, const std::vector<ValueId>& ids) {
  return absl::StrJoin(ids, ", ", [&](std::string* out, ValueId id) { *out += Declaration(graph, id); });
}

std::string References(const std::vector<ValueId>& ids) { return ids.empty() ? "" : "%" + absl::StrJoin(ids, ", %"); }

std::string Source(const GraphValue& value) {
  if (internal::IsVariable(value)) return "variable";
  if (value.spec.shape.size() > 1 || value.constant.size() > 8) return "constant";
  return ToString(value.constant).substr(ToString(value.spec).size() + 1);
}

std::string Attributes(const GraphNode& node) {
  return node.attrs.empty() ? "" : " " + internal::Printable(ToString(Attrs(node.attrs)));
}

void Print(const Graph& graph, const std::string& title, const std::string& indent, std::string& text) {
  text += Text(indent, title, "(", Declarations(graph, graph.inputs), ") {\n");
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (graph.values[id].constant.defined()) {
      text += Text(indent, "  ", Declaration(graph, id), " = ", Source(graph.values[id]), "\n");
    }
  }
  for (const GraphNode& node : graph.nodes) {
    text += Text(indent, "  ", Declarations(graph, node.outputs), " = ", Escaped(node.op->name), "(",
                 References(node.inputs), ")", Attributes(node), "\n");
    for (const Attribute& attribute : node.attrs) {
      if (const internal::InterpretedFunction* held = internal::TracedFunctionIn(attribute.value)) {
        Print(held->graph(), attribute.key->name, indent + "    ", text);
      }
    }
  }
  text += Text(indent, "  return ", References(graph.outputs), "\n", indent, "}\n");
}

// A DOT statement for a node. Within quotes, Graphviz reads backslash escapes and HTML entities.
std::string Box(const std::string& id, const char* shape, const std::string& label) {
  const std::string quoted =
      absl::StrReplaceAll(label, {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}, {"\n", "\\n"}});
  return Text("  ", id, " [shape=", shape, ", label=\"", quoted, "\"];\n");
}

}  // namespace

std::string ToString(const Graph& graph) {
  if (const absl::Status status = graph.Check(); !status.ok())
    return Text("<unsound graph: ", internal::Printable(std::string(status.message())), ">\n");
  std::string text;
  Print(graph, "graph", "", text);
  return text;
}

std::ostream& operator<<(std::ostream& out, const Graph& graph) { return out << ToString(graph); }

std::string ToDot(const Graph& graph) {
  if (!graph.Check().ok()) return Text("digraph {\n", Box("unsound", "plaintext", ToString(graph)), "}\n");
  std::string text = "digraph {\n";
  std::vector<std::string> makers(graph.values.size());
  for (const ValueId id : graph.inputs) text += Box(makers[id] = Text("v", id), "ellipse", Declaration(graph, id));
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (!graph.values[id].constant.defined()) continue;
    text += Box(makers[id] = Text("v", id), "plaintext", Text(Declaration(graph, id), "\n", Source(graph.values[id])));
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const GraphNode& node = graph.nodes[i];
    text += Box(Text("n", i), "box",
                Text(Escaped(node.op->name), Attributes(node), "\n", Declarations(graph, node.outputs)));
    for (const ValueId input : node.inputs) text += Text("  ", makers[input], " -> n", i, ";\n");
    for (const ValueId output : node.outputs) makers[output] = Text("n", i);
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    text += Box(Text("o", i), "ellipse", Text("output ", i)) + Text("  ", makers[graph.outputs[i]], " -> o", i, ";\n");
  }
  return text + "}\n";
}

}  // namespace spool
