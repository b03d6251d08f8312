// Decides how each value of a graph lies in memory, and puts in the copies and casts that its kernels need.
#pragma once

#include <spool/backends/cpu/kernel.h>
#include <spool/ir/graph.h>

#include <vector>

namespace spool::internal {

// The kernel that a program calls for `node`. Null if that is a fused loop, or must run as it would eagerly.
const CpuKernel* BoundKernel(const Graph& graph, const GraphNode& node);

// Gives the strides of each value.
std::vector<Dims> Arrange(Graph& graph, absl::Span<const Dims> input_strides);

}  // namespace spool::internal
