#include <spool/abstract/cancellation.h>
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel.h>
#include <spool/backends/cpu/registers/register_loop.h>
#include <spool/backends/cpu/registers/register_program.h>
#include <spool/backends/cpu/registers/registers.h>
#include <spool/ir/control_ops.h>
#include <spool/ir/interpreted_function.h>
#include <spool/ir/kernel_description.h>
#include <spool/ir/node_operation.h>
#include <spool/ir/scalar/scalar_function.h>
#include <spool/ir/scalar/scalarize.h>
#include <spool/ops/attributes.h>

#include <algorithm>
#include <map>

namespace spool::internal {
namespace {

// A kernel's call, a fused loop's, and a step of a Scan around its body, take about as long as this many of the
// machine's additions.
constexpr int64_t kCostOfNode = 16;
constexpr int64_t kCostOfLoop = 100;
constexpr int64_t kCostOfStep = 400;

// The program is the body of a Scan with these attributes. A plain graph is a Scan of one step, which carries nothing.
struct RegisterLoop final : Resource {
  static constexpr Kind kKind{"RegisterLoop"};

  RegisterLoop(ScalarGraph graph, Attrs scan, bool is_lifted)
      : Resource(kKind),
        program(std::move(graph)),
        carried(scan[attr::kCarried]),
        scanned(scan[attr::kScanned]),
        length(scan.size() > 0 ? scan[attr::kLength] : 1),
        reverse(scan[attr::kDescending]),
        lifted(is_lifted) {}

  std::string Describe() const override { return "registers"; }
  void Abandon(const absl::Status&) override {}

  RegisterProgram program;
  int64_t carried;
  int64_t scanned;
  int64_t length;
  bool reverse;
  // Whether it has a lifted function in it, whose Sin is the C library's.
  bool lifted;
};

constexpr Attr<ResourcePtr> kLoop("loop");

// Copies the `part`th run of `count` elements. Gives the end of the registers.
double* LoadRegisters(const SimdKernels& simd, const StridedHandle& array, int64_t part, int64_t count, double* to) {
  const void* const from = static_cast<const char*>(array.data()) + part * count * SizeOf(array.dtype());
  if (array.dtype() == DType::kF64) return std::copy_n(static_cast<const double*>(from), count, to);
  if (array.dtype() == DType::kF32) return std::copy_n(static_cast<const float*>(from), count, to);
  simd.Convert(array.dtype(), from, DType::kF64, to, count);
  return to + count;
}

// The reverse, from the registers that `which` lists. Gives the end of that list.
const ScalarId* StoreRegisters(const double* registers, const ScalarId* which, const StridedHandle& array, int64_t part,
                               int64_t count) {
  const auto store = [&]<class T>(T* to) {
    for (int64_t i = 0; i < count; ++i) to[part * count + i] = static_cast<T>(registers[which[i]]);
    return which + count;
  };
  if (array.dtype() == DType::kF64) return store(static_cast<double*>(array.data()));
  return array.dtype() == DType::kF32 ? store(static_cast<float*>(array.data()))
                                      : store(static_cast<bool*>(array.data()));
}

absl::Status RunRegisterLoop(const CpuKernelCall& call) {
  const auto& loop = *cast<RegisterLoop>(call.attr(kLoop).get());
  const RegisterProgram& program = loop.program;
  const SimdKernels& simd = call.device().simd();
  const auto entry_size = [&](const StridedHandle& stacked) {
    return loop.length == 1 ? stacked.size() : stacked.size() / loop.length;
  };
  int64_t carry_size = 0;
  for (int i = 0; i < loop.carried; ++i) carry_size += call.input(i).size();
  const Registers room(call.device(), program.num_registers() + carry_size);
  if (room.data() == nullptr) return room.status();
  double* const registers = room.data();
  double* const next_carry = registers + program.num_registers();
  double* const first_input = registers + ScalarGraph::Input(0);

  program.SetConstants(registers);
  double* next = first_input;
  for (int i = 0; i < call.num_inputs(); ++i) {
    const bool scanned = i >= loop.carried && i < loop.carried + loop.scanned;
    next =
        scanned ? next + entry_size(call.input(i)) : LoadRegisters(simd, call.input(i), 0, call.input(i).size(), next);
  }
  for (int64_t step = 0; step < loop.length; ++step) {
    if (CancellationRequested()) return WasCancelled();
    const int64_t at = loop.reverse ? loop.length - 1 - step : step;
    if (step > 0) std::copy_n(next_carry, carry_size, first_input);
    next = first_input + carry_size;
    for (const StridedHandle* sequence : call.inputs().subspan(loop.carried, loop.scanned))
      next = LoadRegisters(simd, *sequence, at, entry_size(*sequence), next);
    program.Run(registers, loop.lifted ? nullptr : &simd);
    for (int64_t i = 0; i < carry_size; ++i) next_carry[i] = registers[program.outputs()[i]];
    const ScalarId* which = program.outputs().data() + carry_size;
    for (const StridedHandle* stacked : call.outputs().subspan(loop.carried))
      which = StoreRegisters(registers, which, *stacked, at, entry_size(*stacked));
  }
  const ScalarId* which = program.outputs().data();
  for (const StridedHandle* carry : call.outputs().first(loop.carried))
    which = StoreRegisters(registers, which, *carry, 0, carry->size());
  return absl::OkStatus();
}

constexpr CpuKernel kRegisterKernel{.run = RunRegisterLoop};
constexpr OpDef kRegisterLoop{.name = "RegisterLoop", .cpu_kernel = &kRegisterKernel};

// Makes `node`, which is a Scan or has no attributes, run `body` on the machine, if that is within the budget.
bool RunOnRegisters(GraphNode& node, const Graph& body, const ScalarBudget& budget) {
  std::optional<ScalarGraph> scalars = Scalarize(body, budget);
  if (!scalars.has_value()) return false;
  const auto is_lifted = [](const GraphNode& part) { return ScalarFunction::In(Attrs(part.attrs)) != nullptr; };
  const ResourcePtr loop = std::make_shared<RegisterLoop>(*std::move(scalars), Attrs(node.attrs),
                                                          std::ranges::any_of(body.nodes, is_lifted));
  node.op = &kRegisterLoop;
  node.attrs.clear();
  node.attrs.emplace_back(&kLoop, loop);
  return true;
}

int64_t CountKernels(const Graph& graph) {
  return std::ranges::count_if(graph.nodes, [](const GraphNode& node) { return node.op->view == nullptr; });
}

// Adjacent nodes of a graph, on their way to becoming one.
class TinyRun {
 public:
  explicit TinyRun(const Graph& graph) : graph_(graph), uses_(CountUses(graph)), made_(graph.values.size()) {}

  bool Takes(const GraphNode& node) const {
    constexpr int64_t kMaxElements = 16;
    const auto is_tiny = [&](ValueId id) {
      const TensorSpec& spec = graph_.values[id].spec;
      return spec.shape.Product() <= kMaxElements && HasScalars(spec.dtype);
    };
    const bool computes = node.op == &ops::kFusedLoop || IsBuiltInElementwise(*node.op) || IsReduction(*node.op);
    return (computes || (node.op->view != nullptr && Feeds(node))) && std::ranges::all_of(node.inputs, is_tiny) &&
           std::ranges::all_of(node.outputs, is_tiny);
  }
  bool Feeds(const GraphNode& node) const {
    return std::ranges::any_of(node.inputs, [&](ValueId id) { return made_[id]; });
  }

  void Add(GraphNode node) {
    for (const ValueId input : node.inputs) uses_[input] -= made_[input] ? 1 : 0;
    for (const ValueId output : node.outputs) made_[output] = true;
    nodes_.push_back(std::move(node));
  }

  // Appends the run to `nodes`, as one node if that is cheaper, and starts the next.
  void End(std::vector<GraphNode>& nodes) {
    Graph part;
    GraphNode whole{nullptr, {}, {}, {}, {"Compile"}};
    std::map<ValueId, ValueId> renamed;
    for (GraphNode node : nodes_) {
      for (ValueId& input : node.inputs) {
        const auto [entry, is_new] = renamed.try_emplace(input, part.values.size());
        if (is_new) part.AddValue(graph_.values[input]);
        if (is_new && !part.values.back().constant.defined()) {
          whole.inputs.push_back(input);
          part.inputs.push_back(entry->second);
        }
        input = entry->second;
      }
      for (ValueId& output : node.outputs) {
        made_[output] = false;
        renamed[output] = part.AddValue(graph_.values[output]);
        if (uses_[output] > 0) {
          whole.outputs.push_back(output);
          part.outputs.push_back(renamed[output]);
        }
        output = renamed[output];
      }
      part.nodes.push_back(std::move(node));
    }
    if (CountKernels(part) > 1 && !whole.outputs.empty() && RunOnRegisters(whole, part, {kCostOfLoop}))
      nodes_ = {whole};
    std::ranges::move(std::exchange(nodes_, {}), std::back_inserter(nodes));
  }

 private:
  const Graph& graph_;
  // By value: its uses outside the run that made it, and whether that is this one.
  std::vector<int> uses_;
  std::vector<bool> made_;
  std::vector<GraphNode> nodes_;
};

}  // namespace

void MoveTinyRunsToRegisters(Graph& graph) {
  TinyRun run(graph);
  for (GraphNode& node : std::exchange(graph.nodes, {})) {
    if (run.Takes(node)) {
      run.Add(std::move(node));
      continue;
    }
    // Any other node can go before the run.
    if (run.Feeds(node)) run.End(graph.nodes);
    graph.nodes.push_back(std::move(node));
  }
  run.End(graph.nodes);
}

void MoveToRegisters(Graph& graph) {
  SpecializeScalarFunctions(graph);
  for (GraphNode& node : graph.nodes) {
    // Naming the op would link its derivatives and its batching into every program that compiles.
    const bool is_scan = Attrs(node.attrs).Find(attr::kScanned) != nullptr;
    if (is_scan && node.attr(attr::kLength) > 0)
      RunOnRegisters(node, GraphOf(node.attr(attr::kFunction)), {kCostOfNode, kCostOfStep});
  }

  if (CountKernels(graph) < 2) return;
  const std::vector<ValueId> inputs = graph.inputs;
  const std::vector<ValueId> outputs = graph.outputs;
  TrimToNodes(graph);
  GraphNode whole{nullptr, graph.inputs, graph.outputs, {}, {"Compile"}};
  if (!whole.outputs.empty() && RunOnRegisters(whole, graph, {kCostOfNode})) graph.nodes = {whole};
  graph.inputs = inputs;
  graph.outputs = outputs;
}

}  // namespace spool::internal
