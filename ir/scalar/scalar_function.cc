#include <spool/ir/node_operation.h>
#include <spool/ir/scalar/scalar_function.h>

#include <algorithm>

namespace spool::internal {

ScalarBatch::ScalarBatch(const ScalarFunction& function, absl::FunctionRef<const Shape&(int)> shape_of) {
  const int rank = shape_of(0).size() - function.inputs()[0].size();
  if (rank == 0) return;
  shape_ = Shape::Filled(rank, 1);
  for (int input = 0; input < std::ssize(function.inputs()); ++input) {
    const Shape& shape = shape_of(input);
    for (int axis = 0; axis < rank; ++axis) {
      if (shape[axis] != 1) shape_[axis] = shape[axis];
      strides_.emplace_back(shape[axis] != 1 ? shape.From(axis + 1).Product() : 0);
    }
  }
}

ScalarBatch ScalarBatch::Last(int64_t examples) const {
  ScalarBatch part = *this;
  for (int axis = 0; part.size() > examples; ++axis) part.shape_[axis] = 1;
  return part;
}

void SpecializeScalarFunctions(Graph& graph) {
  std::vector<bool> is_constant;
  for (const GraphValue& value : graph.values) is_constant.push_back(value.constant.defined());
  TensorList known;
  for (GraphNode& node : graph.nodes) {
    if (const ScalarFunction* function = ScalarFunction::In(Attrs(node.attrs))) {
      known.resize(graph.values.size());
      function->Specialize(graph, node, is_constant, known);
    } else if (node.op->regions == nullptr &&
               std::ranges::all_of(node.inputs, [&](ValueId id) -> bool { return is_constant[id]; })) {
      for (const ValueId output : node.outputs) is_constant[output] = true;
    }
  }
  if (!known.empty()) Prune(graph);
}

}  // namespace spool::internal
