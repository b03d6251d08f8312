// KernelDescription: a fused loop, in the one form from which every back end makes its code.
#pragma once

#include <spool/base/pool.h>
#include <spool/ir/graph.h>

#include <optional>

namespace spool {

namespace ops {
// Calls a `function` of maps over one shape, which may end in a reduction.
extern const OpDef kFusedLoop;
}  // namespace ops

namespace internal {

// The values are numbered: first the inputs, which have any strides and broadcast to `shape`, and then the result of
// each step. A back end must let the last output share the memory of an input, unless the loop reduces.
struct KernelDescription {
  struct Step {
    // Cast, or a built-in elementwise op. Only a Cast has f16 or bf16 on either side.
    const OpDef* op;
    PooledVector<int> operands;
  };
  struct Reduction {
    // Sum, Mean, Max or Min.
    const OpDef* op;
    Axes axes;
    TensorSpec result;
  };

  Shape shape;
  int num_inputs = 0;
  // One for each value.
  PooledVector<DType> dtypes = {};
  PooledVector<Step> steps = {};
  // The values that are stored, in the order of their steps. The last is that of the last step.
  PooledVector<int> outputs = {};
  // If there is a reduction, there is one output, which is reduced instead of being stored.
  std::optional<Reduction> reduction = {};
};

// Whether `node` can be a step, and whether it can be the reduction.
bool IsMap(const Graph& graph, const GraphNode& node);
bool IsReduction(const OpDef& op);
inline bool IsReduction(const GraphNode& node) { return IsReduction(*node.op); }

// Nothing unless `node` is a FusedLoop that the fusion pass could have made.
std::optional<KernelDescription> Describe(const GraphNode& node);

}  // namespace internal
}  // namespace spool
