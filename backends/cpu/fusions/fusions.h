// What the CPU does in one kernel that a graph does in several nodes.
#pragma once

#include <spool/ir/graph.h>

namespace spool::internal {

// BatchNorm measures once: for itself, its running statistics and its gradient. It takes in a residual and a Relu, and
// its gradient the mask of that.
void FuseBatchNorms(Graph& graph);
bool SuitsFusedBatchNorm(const TensorSpec& x);

// A convolution takes in the steps that scale and shift each channel of its result, as BatchNorm does in evaluation,
// and then a residual and an activation.
void FoldIntoFilters(Graph& graph);

// An activation between two products computes its slope too, which shares most of its work and takes its input's place.
void PairSlopes(Graph& graph);

// A matrix product reads the f16 or bf16 value of which its operand is a cast.
void ReadHalvesDirectly(Graph& graph);

// Adds nodes that pack the weights that follow from the `steady` inputs, as far as memory allows. Gives their results,
// and the biases that were folded.
std::vector<ValueId> PackSteadyWeights(Graph& graph, absl::Span<const ValueId> steady, int64_t panel_bytes);

}  // namespace spool::internal
