// Schedule: a graph laid out for the CPU, with a kernel for each step and a place for each value.
#pragma once

#include <spool/backends/cpu/fused_loop.h>
#include <spool/ir/graph.h>

#include <optional>
#include <vector>

namespace spool::internal {

struct Schedule {
  // A block of memory, and the dense value that fills it. A constant's may have any strides.
  struct Storage {
    enum class Source : uint8_t {
      kInput,
      kVariable,
      kConstant,
      kArena,
      kResult,  // Allocated for each run, since it outlives the run.
    };

    Source source;
    TensorSpec spec;
    // The position of an input, the value that is the variable or constant, or the offset in the arena.
    int64_t where = 0;
  };

  // Where the elements of a value are. A view costs nothing at run time: it is only another place in the same storage.
  struct Place {
    TensorSpec spec;
    int storage = -1;
    // In bytes.
    int64_t offset = 0;
    Dims strides = {};
  };

  // It has a kernel, a loop, or neither. With neither, the op runs as it would eagerly and its results are copied.
  struct Step {
    // What runs: for a loop, its last node. Null for a plain copy.
    const GraphNode* node;
    const CpuKernel* kernel = nullptr;
    std::optional<FusedLoop> loop = {};
    // The places of its inputs, and then of its outputs, are at these positions in `arguments`.
    size_t first_argument = 0;
    size_t num_inputs = 0;
    size_t num_outputs = 0;
  };

  // `graph` has been traced, so that its writes come last. It must outlive the schedule.
  Schedule(const Graph& graph, bool share_memory);

  std::vector<Storage> storages;
  // One for each value of the graph, and then those of the copies that steps need.
  std::vector<Place> places;
  std::vector<Step> steps;
  std::vector<int> arguments;
  int64_t arena_bytes = 0;
};

}  // namespace spool::internal
