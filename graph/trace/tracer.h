// Builds the graph of a TracingContext.
//
// It follows the value of each variable through the trace. So the graph reads a variable at most once, and writes
// come last, when nothing else can fail.
#pragma once

#include <spool/abstract/context.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/ir/interpreted_function.h>
#include <spool/transforms/flat.h>

#include <unordered_map>
#include <vector>

namespace spool {
class Tape;
}  // namespace spool

namespace spool::internal {

struct TraceOptions {
  // If set, a tensor that another transform tracks becomes one more input, and is added here. If not, it is an error.
  TensorList* captures = nullptr;
  // If set, the ops that it does not support are replaced by their decompositions.
  const Target* target = nullptr;
  // If set, the inputs are on the devices of these. If not, they are on that of the running public function.
  absl::Span<const Tensor> examples = {};
  // What ExampleOf takes the inputs to be, if there are no examples. They may have more leading axes than the inputs
  // do.
  absl::Span<const Tensor> arguments = {};
};

class Tracer {
 public:
  explicit Tracer(AbstractContext& context);

  void set_options(const TraceOptions& options);

  // With no device, the graph runs wherever its inputs turn out to be.
  Tensor AddInput(const TensorSpec& spec, std::string name, Device device);
  absl::Status Name(const Tensor& tensor, std::string name);
  absl::Status Record(AbstractOperation& op, absl::Span<Tensor> outputs);
  // Fails `call` instead of giving a sound graph.
  Graph Finish(PublicCall& call, absl::Span<const Tensor> outputs);

  // Makes `value` stand for the variable, which the graph then neither reads nor writes.
  void Bind(const Variable& variable, const Tensor& value);

  // What a value would be for the examples, or an undefined tensor. Defined in examples.cc.
  Tensor Evaluate(ValueId id);

 private:
  struct Cell {
    Tensor cell;
    // The value that the variable has when the graph starts. Undefined until that is needed.
    Tensor initial = {};
    ValueId assigned = kNoValue;
    // What a read gives after the assignment. Undefined until that is needed.
    Tensor current = {};
    bool bound = false;
  };

  Tensor Wrap(ValueId id, Device device);
  Device DeviceFor(const AbstractOperation& op) const;
  absl::StatusOr<ValueId> IdOf(const Tensor& given);
  absl::StatusOr<GraphNode> NodeFor(const AbstractOperation& op);
  Tensor Append(GraphNode node, const TensorSpec& result, Device device = {});

  bool Decomposes(const AbstractOperation& op) const;
  absl::Status RecordWhole(AbstractOperation& op, absl::Span<Tensor> outputs);
  absl::Status FollowPauses(const AbstractOperation& op, absl::Span<Tensor> outputs);

  Cell& CellFor(const Tensor& cell);
  bool ExistsOutside(const Cell& state) const;
  Tensor InitialValue(Cell& state);
  Tensor RecordRead(const AbstractOperation& op);
  absl::Status RecordAssign(const AbstractOperation& op);
  void AppendWrites(PublicCall& call);

  AbstractContext& context_;
  TraceOptions options_;
  Trace trace_;
  Graph graph_;
  bool has_unplaced_input_ = false;
  // The constants, variables and captures, all of which are kept alive.
  std::unordered_map<const AbstractTensorHandle*, ValueId> known_;

  // By value: what Evaluate has found.
  TensorList evaluated_;

  std::vector<Cell> cells_;
  std::unordered_map<const AbstractTensorHandle*, size_t> cell_positions_;
  // A variable with a later serial than this one was created during the trace.
  uint64_t last_serial_;
  // For the function of a region: the tapes outside it that record, and whether a Jvp is outside it too.
  std::vector<const Tape*> outer_tapes_;
  bool under_jvp_ = false;
};

// Traces `f`, whose errors name what it called and not `call`.
Graph TraceFlat(PublicCall& call, FlatFunction f, absl::Span<const TensorSpec> inputs,
                const TraceOptions& options = {});

// The same graph, with its writes last, and with decompositions in place of the ops that `target` lacks.
Graph TraceAgain(PublicCall& call, const Graph& graph, const Target& target);
// The same for a writer of files, which has the ops that it `supports`.
Graph TraceAgain(PublicCall& call, const Graph& graph, absl::FunctionRef<bool(const AbstractOperation&)> supports);

// Whether ops on this thread end up in a graph.
bool Tracing();

}  // namespace spool::internal
