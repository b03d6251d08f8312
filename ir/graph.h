// Graph: a computation as data, which can be printed, saved, rewritten and run.
#pragma once

#include <spool/abstract/ambient.h>
#include <spool/abstract/function.h>
#include <spool/abstract/op_def.h>
#include <spool/abstract/variable.h>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/types/span.h>

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

namespace spool {

// A position in Graph::values.
using ValueId = int32_t;
// Stands for no value.
inline constexpr ValueId kNoValue = -1;

// An input, a constant, a variable, or the result of one node.
struct GraphValue {
  // Its dtype and shape.
  TensorSpec spec;
  // May be empty.
  std::string name = {};
  // The value of a constant, or the cell of a variable. Otherwise undefined.
  Tensor constant = {};
};

// One op of a graph.
struct GraphNode {
  // The op, and its values.
  const OpDef* op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs = {};
  // The attributes that are set.
  std::vector<Attribute> attrs = {};
  // Whom its errors name.
  Origin origin = {};

  // One attribute, or its default.
  template <class T>
  const T& attr(const Attr<T>& key) const {
    return Attrs(attrs)[key];
  }
  // Whether it assigns to variables.
  bool writes_variables() const { return op->effects == Effects::kWritesVariables; }
  // Whether it must run even if nothing uses its results.
  bool has_effects() const { return internal::HasEffects(*op, Attrs(attrs)); }
};

// For Import: the input of the other graph that has this name is to be this value.
struct InputMapping {
  // The name of the other graph's input.
  std::string input;
  // A value of this graph.
  ValueId value;
};

// The nodes are in the order that they run. In a graph that comes from a trace, those that write variables come last.
// A copy shares the variables. A pass may edit any of this, and Check says whether the result is sound.
struct Graph {
  // These append a value, and give its id. The second makes it the next input.
  ValueId AddValue(GraphValue value);
  ValueId AddInput(const TensorSpec& spec, std::string name);
  // Appends `node`, and gives it `num_outputs` new values as its shape rule describes them.
  absl::StatusOr<std::vector<ValueId>> AddNode(GraphNode node, int num_outputs = 1);

  // Appends a copy of `other`, with "prefix/" before its names, and gives the values that stand for its outputs. An
  // input that `mappings` does not name becomes one of this graph. On failure nothing changes.
  absl::StatusOr<std::vector<ValueId>> Import(const Graph& other, std::string_view prefix,
                                              absl::Span<const InputMapping> mappings = {});

  // The first value that has this name, or kNoValue.
  ValueId Find(std::string_view name) const;
  // The variable that has this name, or an undefined one.
  Variable FindVariable(std::string_view name) const;

  // Checks that each value is made once and before it is used, and that each node passes its op's shape rule.
  absl::Status Check() const;

  // Every value, by its id.
  std::vector<GraphValue> values;
  // The nodes, in the order that they run.
  std::vector<GraphNode> nodes;
  // What the graph takes, and what it gives.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
};

// A line for each node, with the functions that it holds indented below it.
std::string ToString(const Graph& graph);
std::ostream& operator<<(std::ostream& out, const Graph& graph);
// The graph in Graphviz's DOT language.
std::string ToDot(const Graph& graph);

}  // namespace spool
