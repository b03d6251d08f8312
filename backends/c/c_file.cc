#include <spool/abstract/strided_handle.h>
#include <spool/backends/c/c_file.h>
#include <spool/backends/c/c_ops.h>
#include <spool/backends/c/c_scalars.h>
#include <spool/ir/control_ops.h>
#include <spool/ir/interpreted_function.h>
#include <spool/ir/liveness.h>
#include <spool/ir/memory_plan.h>
#include <spool/ir/node_operation.h>
#include <spool/ir/scalar/scalarize.h>
#include <spool/ops/attributes.h>
#include <spool/ops/slice.h>

#include <algorithm>

namespace spool::internal {
namespace {

// Scalars beat short loops, and take more room. The body of a loop is worth more of that.
constexpr ScalarBudget kBudgetOfGraph{.per_node = 16};
constexpr ScalarBudget kBudgetOfBody{.per_node = 16, .per_run = 400};

// Indices are of type long, which may have 32 bits.
constexpr int64_t kMaxWorkspaceBytes = INT32_MAX;

bool IsControl(const OpDef* op) { return op == &ops::kCond || op == &ops::kScan || op == &ops::kWhile; }

int64_t PaddedBytesOf(const TensorSpec& spec) { return (spec.shape.Product() * SizeOf(spec.dtype) + 7) / 8 * 8; }

template <class... Parts>
absl::Status Unwritable(const Parts&... parts) {
  return absl::UnimplementedError(Text("cannot write ", parts..., " as C"));
}

absl::Status CheckSpec(const TensorSpec& spec, const std::string& subject) {
  return IsHalf(spec.dtype) || IsComplex(spec.dtype) || PaddedBytesOf(spec) > kMaxWorkspaceBytes
             ? Unwritable(subject, " of ", spec)
             : absl::OkStatus();
}

absl::Status CheckWritable(const Graph& graph) {
  for (const GraphNode& node : graph.nodes) {
    const bool is_own = node.origin.function == nullptr || ToString(node.origin) == node.op->name;
    const auto describe = [&](const OpDef& op) {
      return Text("the op ", op.name, is_own && &op == node.op ? "" : Text(" (in ", node.origin, ")"));
    };
    if (const ScalarFunction* function = ScalarFunction::In(Attrs(node.attrs))) {
      for (const ScalarFunction::Path& path : function->KnownPaths()) {
        if (const OpDef* op = FindUnwritable(path.graph)) return Unwritable(describe(*op));
      }
    } else if (!CanWriteAsC(*node.op)) {
      return Unwritable(describe(*node.op));
    }
    for (const ValueId id : node.inputs) SPOOL_RETURN_IF_ERROR(CheckSpec(graph.values[id].spec, describe(*node.op)));
    for (const ValueId id : node.outputs) SPOOL_RETURN_IF_ERROR(CheckSpec(graph.values[id].spec, describe(*node.op)));
  }
  for (const ValueId id : graph.inputs) SPOOL_RETURN_IF_ERROR(CheckSpec(graph.values[id].spec, "an input"));
  for (const ValueId id : graph.outputs) SPOOL_RETURN_IF_ERROR(CheckSpec(graph.values[id].spec, "a result"));
  return absl::OkStatus();
}

}  // namespace

// Writes the statements that run one graph. Its values lie in the workspace `w`, from `start` on.
class CFile::GraphWriter {
 public:
  static absl::Status Write(CFile& file, CCode& code, Graph graph, absl::Span<const CArray> inputs,
                            absl::Span<const CArray> outputs, int64_t start, const ScalarBudget& budget) {
    SpecializeScalarFunctions(graph);
    SPOOL_RETURN_IF_ERROR(CheckWritable(graph));
    if (const std::optional<ScalarGraph> scalars = Scalarize(graph, budget)) {
      CKernel kernel(file.definitions_, inputs, outputs, Spare(start));
      WriteScalars(kernel, *scalars);
      kernel.Finish("scalars", code, /*may_overlap=*/true);
      file.workspace_bytes_ = std::max(file.workspace_bytes_, start + kernel.scratch_bytes());
      return absl::OkStatus();
    }
    file.options_.fuse(graph);
    return GraphWriter(file, code, graph, inputs, start).Run(outputs);
  }

 private:
  GraphWriter(CFile& file, CCode& code, const Graph& graph, absl::Span<const CArray> inputs, int64_t start)
      : file_(file), code_(code), graph_(graph), arrays_(graph.values.size()), liveness_(Lay(inputs)), end_(start) {
    Place();
  }

  static std::string Spare(int64_t start) { return Text("w + ", start); }

  static CArray InWorkspace(const TensorSpec& spec, int64_t offset) {
    return CArray::Dense(Text("((", CTypeOf(spec.dtype), "*)(w + ", offset, "))"), spec);
  }

  // Takes room after the values, which lasts as long as they do.
  CArray Reserve(const TensorSpec& spec) {
    const CArray array = InWorkspace(spec, std::exchange(end_, end_ + PaddedBytesOf(spec)));
    file_.workspace_bytes_ = std::max(file_.workspace_bytes_, end_);
    return array;
  }

  Liveness Lay(absl::Span<const CArray> inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) arrays_[graph_.inputs[i]] = inputs[i];
    const std::vector<int> uses = CountUses(graph_);
    std::vector<Dims> strides;
    for (ValueId id = 0; id < std::ssize(arrays_); ++id) {
      const GraphValue& value = graph_.values[id];
      if (value.constant.defined() && uses[id] > 0) arrays_[id] = file_.ArrayOfConstant(value.constant);
      strides.push_back(arrays_[id].spec == value.spec ? arrays_[id].strides : DenseStrides(value.spec.shape));
    }
    return Liveness(graph_, {.strides = strides});
  }

  void Place() {
    // A plan aligns to 64 bytes, so sizes that are 8 times as large give offsets that are aligned to 8.
    constexpr int64_t kScale = 8;
    std::vector<PlannedBlock> blocks;
    std::vector<size_t> block_of(arrays_.size());
    for (int time = 0; time < std::ssize(graph_.nodes); ++time) {
      for (const ValueId id : graph_.nodes[time].outputs) {
        if (liveness_.IsView(id)) continue;
        const bool reuses = liveness_.reused(id) != kNoValue && !liveness_.runs_eagerly(time);
        block_of[id] = reuses ? block_of[liveness_.reused(id)] : blocks.size();
        if (!reuses) blocks.push_back({kScale * PaddedBytesOf(graph_.values[id].spec), time, time});
        blocks[block_of[id]].last = liveness_.last_use(id);
      }
    }
    const int64_t start = end_;
    end_ += PlanMemory(absl::MakeSpan(blocks)) / kScale;
    file_.workspace_bytes_ = std::max(file_.workspace_bytes_, end_);
    for (const GraphNode& node : graph_.nodes) {
      for (const ValueId id : node.outputs) {
        const TensorSpec& spec = graph_.values[id].spec;
        const Liveness::Layout& layout = liveness_.layout(id);
        arrays_[id] = liveness_.IsView(id) ? arrays_[layout.owner].View(spec.shape, layout.strides,
                                                                        layout.byte_offset / SizeOf(spec.dtype))
                                           : InWorkspace(spec, start + blocks[block_of[id]].offset / kScale);
      }
    }
  }

  std::vector<CArray> ArraysOf(const std::vector<ValueId>& ids) const {
    std::vector<CArray> arrays;
    for (const ValueId id : ids) arrays.push_back(arrays_[id]);
    return arrays;
  }

  void Copy(const CArray& from, const CArray& to) {
    if (from == to || to.spec.shape.Product() == 0) return;
    // Equal dense copies share a function, whatever their shapes.
    const auto flat = [&](const CArray& array) { return array.View(to.spec.shape.Product(), 1, 0); };
    const bool dense = AreDense(to.spec.shape, from.strides) && AreDense(to.spec.shape, to.strides);
    CKernel kernel(file_.definitions_, {dense ? flat(from) : from}, {dense ? flat(to) : to}, "");
    WriteCopy(kernel, kernel.in(0), kernel.out());
    kernel.Finish("copy", code_, /*may_overlap=*/false);
  }

  absl::Status Run(absl::Span<const CArray> outputs) {
    for (const GraphNode& node : graph_.nodes) {
      if (!liveness_.IsView(node.outputs[0])) SPOOL_RETURN_IF_ERROR(WriteNode(node));
    }
    // An output may overlap an input that another output is a view of.
    std::vector<CArray> results = ArraysOf(graph_.outputs);
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i] == outputs[i] || std::ranges::count(graph_.inputs, liveness_.owner(graph_.outputs[i])) == 0)
        continue;
      const CArray viewed = std::exchange(results[i], Reserve(results[i].spec));
      Copy(viewed, results[i]);
    }
    for (size_t i = 0; i < results.size(); ++i) Copy(results[i], outputs[i]);
    return absl::OkStatus();
  }

  absl::Status Call(const GraphNode& node, const Attr<FunctionPtr>& function, absl::Span<const CArray> inputs,
                    absl::Span<const CArray> outputs) {
    const bool loops = node.op == &ops::kScan || node.op == &ops::kWhile;
    return Write(file_, code_, GraphOf(node.attr(function)), inputs, outputs, end_,
                 loops ? kBudgetOfBody : kBudgetOfGraph);
  }

  absl::Status WriteNode(const GraphNode& node) {
    const std::vector<CArray> inputs = ArraysOf(node.inputs);
    const std::vector<CArray> outputs = ArraysOf(node.outputs);
    if (IsControl(node.op)) {
      const int depth = code_.depth();
      SPOOL_RETURN_IF_ERROR(node.op == &ops::kCond ? WriteCond(node, inputs, outputs)
                                                   : WriteLoopOp(node, inputs, outputs));
      code_.CloseTo(depth);
      return absl::OkStatus();
    }
    if (std::ranges::all_of(outputs, [](const CArray& array) { return array.spec.shape.Product() == 0; }))
      return absl::OkStatus();
    const std::optional<KernelDescription> loop = Describe(node);
    if (node.op == &ops::kFusedLoop && !loop.has_value()) {
      return GraphWriter(file_, code_, GraphOf(node.attr(attr::kFunction)), inputs, end_).Run(outputs);
    }
    if (node.op->aliasing == Aliasing::kUpdate && inputs[0].pointer != outputs[0].pointer) Copy(inputs[0], outputs[0]);

    CKernel kernel(file_.definitions_, inputs, outputs, Spare(end_));
    if (loop.has_value()) {
      WriteLoop(kernel, *loop);
    } else if (const ScalarFunction* function = ScalarFunction::In(Attrs(node.attrs))) {
      WriteScalarCall(kernel, *function);
    } else {
      FindCWriter (*node.op)(kernel, node);
    }
    kernel.Finish(node.op->name, code_, /*may_overlap=*/liveness_.reused(node.outputs.back()) != kNoValue);
    file_.workspace_bytes_ = std::max(file_.workspace_bytes_, end_ + kernel.scratch_bytes());
    return absl::OkStatus();
  }

  absl::Status WriteCond(const GraphNode& node, absl::Span<const CArray> inputs, absl::Span<const CArray> outputs) {
    code_.Open("if (", inputs[0].At(0), ")");
    SPOOL_RETURN_IF_ERROR(Call(node, attr::kFunction, inputs.subspan(1), outputs));
    code_.Continue("else");
    return Call(node, attr::kOtherwise, inputs.subspan(1), outputs);
  }

  // What a Scan or a While carries stays in the place of its results.
  absl::Status WriteLoopOp(const GraphNode& node, std::vector<CArray> inputs, std::vector<CArray> outputs) {
    const size_t carried = node.op == &ops::kScan ? node.attr(attr::kCarried) : outputs.size();
    for (size_t i = 0; i < carried; ++i) Copy(std::exchange(inputs[i], outputs[i]), outputs[i]);
    if (node.op == &ops::kWhile) {
      const Graph& condition = GraphOf(node.attr(attr::kCondition));
      const CArray goes_on = Reserve(condition.values[condition.outputs[0]].spec);
      code_.Open("for (;;)");
      SPOOL_RETURN_IF_ERROR(Call(node, attr::kCondition, inputs, {goes_on}));
      code_.Line("if (!", goes_on.At(0), ") break;");
    } else {
      const int64_t length = node.attr(attr::kLength);
      if (length == 0) return absl::OkStatus();
      std::string step = code_.Loop(length);
      if (node.attr(attr::kDescending)) step = Text("(", length - 1, " - ", step, ")");
      for (size_t i = carried; i < carried + node.attr(attr::kScanned); ++i) inputs[i] = inputs[i].Part({step});
      for (size_t i = carried; i < outputs.size(); ++i) outputs[i] = outputs[i].Part({step});
    }
    return Call(node, attr::kFunction, inputs, outputs);
  }

  CFile& file_;
  CCode& code_;
  const Graph& graph_;
  // By value.
  std::vector<CArray> arrays_;
  Liveness liveness_;
  // Where the free part of the workspace starts.
  int64_t end_;
};

bool CanWriteAsC(const OpDef& op) { return IsControl(&op) || FindCWriter(op) != nullptr; }

// What a constant repeats along an axis is stored once.
CArray CFile::ArrayOfConstant(const Tensor& constant) {
  constexpr int64_t kLargeConstant = 64;
  const Dims given = ArrayOf(constant).strides();
  Tensor stored = constant;
  for (int axis = 0; axis < given.size(); ++axis) {
    if (given[axis] == 0 && constant.dim(axis) > 1) stored = Slice(stored, axis, 0, 1);
  }
  CArray array{"", constant.spec(), BroadcastStrides(stored.shape(), DenseStrides(stored.shape()), constant.shape())};
  const char* const type = CTypeOf(constant.dtype());
  if (stored.size() <= 1) {
    array.literal = stored.size() == 1 ? CLiteralsOf(stored)[0] : "0";
  } else if (stored.size() >= kLargeConstant && !options_.external_constants.empty()) {
    array.pointer = Text("((const ", type, "*)", options_.external_constants, "[", external_constants_.size(), "])");
    external_constants_.push_back(stored);
  } else {
    array.pointer = definitions_.DefineArray("constant", type, CLiteralsOf(stored));
  }
  return array;
}

absl::Status CFile::AddFunction(const std::string& name,
                                absl::Span<const std::pair<std::string, std::string>> parameters, const Graph& graph,
                                absl::Span<const CArray> inputs, absl::Span<const CArray> outputs) {
  CCode body;
  SPOOL_RETURN_IF_ERROR(GraphWriter::Write(*this, body, graph, inputs, outputs, 0, kBudgetOfGraph));
  if (workspace_bytes_ > kMaxWorkspaceBytes) return Unwritable("a graph that needs ", workspace_bytes_, " bytes");
  CCode opening;
  std::string signature;
  for (const auto& [type, parameter] : parameters) {
    signature += Text(type, " ", parameter, ", ");
    if (!body.Uses(parameter)) opening.Line("(void)", parameter, ";");
  }
  opening.Line(body.Uses("w") ? "unsigned char* const w = (unsigned char*)workspace;" : "(void)workspace;");
  if (body.Uses("status")) opening.Line("int status;");
  functions_ +=
      Text("int ", name, "(", signature, "void* workspace) {\n", opening.text(), body.text(), "  return 0;\n}\n\n");
  return absl::OkStatus();
}

std::string CFile::Source(const std::string& declarations) const {
  std::string source = Text("#include <math.h>\n\n", declarations, declarations.empty() ? "" : "\n",
                            definitions_.TextFor(functions_), functions_);
  source.pop_back();
  return source;
}

}  // namespace spool::internal
