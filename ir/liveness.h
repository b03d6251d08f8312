// Liveness: where the values of a graph lie in memory, and for how long. Folding, merging, fusion and placement share
// it.
#pragma once

#include <spool/ir/graph.h>

#include <functional>
#include <vector>

namespace spool::internal {

struct LivenessOptions {
  // One for each value, of which those of views are not read. If there are none, all but constants and views are dense.
  absl::Span<const Dims> strides = {};
  // Whether a node runs as it would eagerly. Its results are dense, but they may share the memory of its inputs.
  std::function<bool(const GraphNode&)> runs_eagerly = nullptr;
  bool in_place = true;
};

// A value that is a view lies in the memory of its owner. Any other value is its own owner. Times are positions among
// the nodes, which run in their order.
class Liveness {
 public:
  struct Layout {
    ValueId owner;
    int64_t byte_offset;
    Dims strides;
  };

  explicit Liveness(const Graph& graph, const LivenessOptions& options = {});

  const Layout& layout(ValueId id) const { return values_[id].layout; }
  ValueId owner(ValueId id) const { return layout(id).owner; }
  bool IsView(ValueId id) const { return owner(id) != id; }

  // When the value's memory is last needed: the number of nodes, if an output lies in it.
  int last_use(ValueId id) const { return values_[owner(id)].last_use; }
  // The size of that memory, up to a terabyte. Inputs, constants and variables count as nothing.
  int64_t bytes(ValueId id) const { return values_[owner(id)].bytes; }
  // The owner whose memory a result takes over, or kNoValue.
  ValueId reused(ValueId id) const { return values_[id].reused; }

  // Besides the nodes that the options name, this holds for an update of memory that others may refer to. Whether that
  // can be in place is known only when it runs.
  bool runs_eagerly(int node) const { return eager_[node]; }

  // While a node runs.
  int64_t live_bytes(int node) const { return live_bytes_[node]; }
  int64_t peak_bytes() const { return peak_bytes_; }
  // The peak that a pass may raise this one to.
  int64_t budget() const { return peak_bytes_ + peak_bytes_ / 12 + kSlack; }
  static constexpr int64_t kSlack = 2 << 20;

 private:
  struct Value {
    Layout layout;
    int last_use = -1;
    int64_t bytes = 0;
    ValueId reused = kNoValue;
    // Whether something that the graph does not show may refer to its memory.
    bool shared = true;
    // How many inputs of the present node lie in its memory.
    int readers = 0;
  };

  void FindLayouts(const Graph& graph, absl::Span<const Dims> strides);
  void FindReuse(const Graph& graph, int time, const LivenessOptions& options);
  void CountBytes(const Graph& graph);

  std::vector<Value> values_;
  std::vector<bool> eager_;
  std::vector<int64_t> live_bytes_;
  int64_t peak_bytes_ = 0;
};

}  // namespace spool::internal
