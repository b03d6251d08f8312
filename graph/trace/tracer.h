// Builds the graph of a TracingContext.
//
// It follows the value of each variable through the trace. So the graph reads a variable at most once, and writes
// come last, when nothing else can fail.
#pragma once

#include <spool/abstract/context.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/graph/graph_function.h>
#include <spool/transforms/flat.h>

#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace spool::internal {

Specs SpecsOf(absl::Span<const Tensor> tensors);

struct TraceOptions {
  // If set, a tensor that another transform tracks becomes one more input, and is added here. If not, it is an error.
  TensorList* captures = nullptr;
  // If set, the ops that it rejects are replaced by their decompositions.
  bool (*keeps)(const OpDef& op) = nullptr;
  // If set, the inputs are on the devices of these. If not, they are on that of the running public function.
  absl::Span<const Tensor> examples = {};
};

class Tracer {
 public:
  explicit Tracer(AbstractContext& context);

  void set_options(const TraceOptions& options) { options_ = options; }

  // With no device, the graph runs wherever its inputs turn out to be.
  Tensor AddInput(const TensorSpec& spec, std::string name, Device device);
  absl::Status Name(const Tensor& tensor, std::string name);
  absl::Status Record(AbstractOperation& op, absl::Span<Tensor> outputs);
  // Fails `call` instead of giving a sound graph.
  Graph Finish(PublicCall& call, absl::Span<const Tensor> outputs);

  // Makes `value` stand for the variable, which the graph then neither reads nor writes.
  void Bind(const Variable& variable, const Tensor& value);

 private:
  struct Cell {
    Tensor cell;
    // Undefined until it is read or written.
    Tensor value = {};
    bool written = false;
    bool bound = false;
  };

  Tensor Wrap(ValueId id, Device device) const;
  Device DeviceFor(const AbstractOperation& op) const;
  absl::StatusOr<ValueId> IdOf(const Tensor& given);
  absl::StatusOr<GraphNode> NodeFor(const AbstractOperation& op);
  Tensor Append(GraphNode node, const TensorSpec& result, Device device = {});

  absl::Status RecordState(AbstractOperation& op, Tensor& output);
  Cell& CellFor(const Tensor& cell);
  const Tensor& Read(const Tensor& cell);
  void Write(const Tensor& cell, const Tensor& value);
  absl::Status DecomposeUpdate();
  void AppendWrites(PublicCall& call);

  AbstractContext& context_;
  TraceOptions options_;
  Trace trace_;
  Graph graph_;
  bool has_unplaced_input_ = false;
  // The constants, variables and captures, all of which are kept alive.
  std::unordered_map<const AbstractTensorHandle*, ValueId> known_;

  std::vector<Cell> cells_;
  std::unordered_map<const AbstractTensorHandle*, size_t> cell_positions_;
  // A variable with a later serial than this one was created during the trace.
  uint64_t last_serial_;
  // An optimizer's fused step. It stays whole, and in place, as long as nothing after it uses its variables.
  std::optional<GraphNode> update_;
  std::unordered_set<const AbstractTensorHandle*> updated_;
};

// Traces `f`, whose errors name what it called and not `call`.
Graph TraceFlat(PublicCall& call, FlatFunction f, absl::Span<const TensorSpec> inputs,
                const TraceOptions& options = {});

// Whether ops on this thread end up in a graph.
bool Tracing();

}  // namespace spool::internal
