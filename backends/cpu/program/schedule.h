// Schedule: a graph laid out for the CPU, with a kernel for each step and a place for each value.
#pragma once

#include <spool/backends/cpu/loops/fused_loop.h>
#include <spool/ir/graph.h>

#include <optional>
#include <vector>

namespace spool::internal {

struct Schedule {
  // A block of memory. The first ones are those of the graph's inputs, in their order.
  struct Storage {
    enum class Source : uint8_t {
      kInput,
      kConstant,
      kArena,
      kAllocated,  // A tensor of its own, from when a step writes it until its last use.
      kEager,      // The same, but it is the result of an op that runs eagerly.
    };

    Source source;
    // The value that fills it first. Results that are computed in place take it over.
    ValueId value;
    // Whether that is row-major.
    bool dense;
    int64_t arena_offset = 0;
  };

  // Where the elements of a value are. A view costs nothing at run time: it is only another place in the same storage.
  struct Place {
    int storage = -1;
    // In bytes.
    int64_t offset = 0;
    Dims strides = {};
    // Whether the tensor that holds the storage can stand for this value.
    bool whole = false;
  };

  // It has a kernel, a loop, or neither. With neither, its op runs eagerly.
  struct Step {
    const GraphNode* node;
    const CpuKernel* kernel = nullptr;
    std::optional<FusedLoop> loop = {};
    // The reduction that the loop ends in, or null.
    const GraphNode* reduction = nullptr;
    // Storages: those that are awaited and allocated before the step, and those that are let go after it.
    std::vector<int> awaited = {};
    std::vector<int> allocated = {};
    std::vector<int> released = {};
  };

  // `pure` uses no variables.
  Schedule(Graph pure, absl::Span<const Dims> input_strides, bool share_memory);
  Schedule(const Schedule&) = delete;
  Schedule& operator=(const Schedule&) = delete;

  // With the copies that kernels need.
  Graph graph;
  std::vector<Storage> storages;
  // One for each value of the graph.
  std::vector<Place> places;
  std::vector<Step> steps;
  // Another thread computes the result of a collective, and steps that do not read it go ahead. No step reads these.
  std::vector<int> awaited_last;
  int64_t arena_bytes = 0;
};

}  // namespace spool::internal
