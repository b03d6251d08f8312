#include <spool/backends/c/c_expression.h>
#include <spool/backends/c/c_scalars.h>
#include <spool/ir/scalar/scalar_code.h>

#include <algorithm>

namespace spool::internal {
namespace {

DType DTypeOfResult(const ScalarNode& node) { return IsPredicate(node.op) ? DType::kBool : node.dtype; }

// Most graphs become one statement for each node. Two kinds also use the registers `w`, in the spare bytes:
// - A long one is cut into functions, since a compiler's time grows faster than their length.
// - One with many ChainProducts multiplies them plainly. If that gives a NaN, it is run again from a table.
class ScalarWriter {
 public:
  ScalarWriter(CKernel& kernel, const ScalarGraph& graph)
      : kernel_(kernel), graph_(graph), leaves_(CountLeaves(graph)), products_(graph), stores_(graph.size()) {
    constexpr int64_t kFewProducts = 16;
    if (std::ranges::count(products_.plain, true) <= kFewProducts) {
      products_.plain.assign(graph.size(), false);
      products_.suspect.clear();
    }
    std::vector<ScalarInstruction> instructions;
    last_uses_.resize(graph.size());
    for (ScalarId id = leaves_; id < graph.size(); ++id) {
      instructions.push_back({id, graph.nodes[id].operands});
      for (const ScalarId operand : graph.nodes[id].inputs()) last_uses_[operand] = id;
    }
    registers_ = AssignRegisters(graph, instructions);
    auto output = graph.outputs.begin();
    for (size_t array = 0; array < kernel.outputs().size(); ++array) {
      for (int64_t i = 0; i < kernel.outputs()[array].spec.shape.Product(); ++i)
        stores_[*output++].push_back({array, i});
    }
  }

  void Write() {
    const bool is_cut = graph_.size() - leaves_ > kLongestFunction;
    if (is_cut) DeclareRegisters(kernel_);
    ScalarId id = ScalarGraph::Input(0);
    for (const CArray& input : kernel_.inputs()) {
      for (int64_t i = 0; i < input.spec.shape.Product() && id <= graph_.num_inputs; ++i, ++id) {
        if (last_uses_[id] == 0 && stores_[id].empty()) continue;
        kernel_.Line(is_cut ? Register(id) : Text("const ", CTypeOf(input.spec.dtype), " t", id), " = ", input.At(i),
                     ";");
      }
    }
    if (is_cut) {
      WriteInParts();
    } else {
      WriteWhole();
    }
  }

 private:
  static constexpr ScalarId kLongestFunction = 12'000;
  static constexpr ScalarId kPartLength = 2'000;
  // Sums of the suspect outputs, which do not wait for each other.
  static constexpr size_t kProbes = 4;

  struct Element {
    size_t array;
    int64_t position;
  };

  std::string Register(ScalarId id) const { return Text("w[", registers_[id], "]"); }

  void DeclareRegisters(CKernel& kernel) const {
    kernel.Line("double* const w = ", kernel.Scratch(DType::kF64, std::ranges::max(registers_) + 1), ";");
  }

  // The node as a `dtype`. Those before `first` are in registers.
  std::string ValueOf(ScalarId id, DType dtype, ScalarId first) const {
    const ScalarNode& node = graph_.nodes[id];
    if (node.op == kScalarConstant) return CLiteral(node.constant(), dtype);
    const std::string name = id < first ? Register(id) : Text("t", id);
    if ((id < first ? DType::kF64 : DTypeOfResult(node)) == dtype) return name;
    return dtype == DType::kBool ? Text("(", name, " != 0)") : Text("(", CTypeOf(dtype), ")", name);
  }

  std::string Expression(ScalarOp op, DType dtype, absl::FunctionRef<std::string(int, DType)> operand) const {
    std::vector<std::string> operands;
    for (int i = 0; i < ArityOf(op); ++i)
      operands.push_back(operand(i, op == ops::kWhereId && i == 0 ? DType::kBool : dtype));
    return op == ops::kCastId ? operands[0] : CExpression(kernel_.definitions(), op, dtype, operands);
  }

  void Store(CKernel& kernel, ScalarId id, ScalarId first) const {
    for (const Element& element : stores_[id]) {
      const CArray& array = kernel.outputs()[element.array];
      kernel.Line(array.At(element.position), " = ", ValueOf(id, array.spec.dtype, first), ";");
    }
  }

  // Gives an expression that is NaN if a suspect output among the nodes is, or else nothing.
  std::string WriteNodes(CKernel& kernel, ScalarId begin, ScalarId end, ScalarId first) const {
    std::vector<ScalarId> suspect = products_.suspect;
    std::ranges::sort(suspect);
    std::vector<std::string> probes;
    size_t num_probed = 0;
    for (ScalarId id = begin; id < end; ++id) {
      const ScalarNode& node = graph_.nodes[id];
      const std::string expression =
          Expression(products_.plain[id] ? ScalarOp{ops::kMulId} : node.op, node.dtype,
                     [&](int i, DType dtype) { return ValueOf(node.operands[i], dtype, first); });
      kernel.Line("const ", CTypeOf(DTypeOfResult(node)), " t", id, " = ", expression, ";");
      Store(kernel, id, first);
      if (!std::ranges::binary_search(suspect, id)) continue;
      if (probes.size() < kProbes) {
        kernel.Line(CTypeOf(node.dtype), " ", probes.emplace_back(kernel.NewName("probe")), " = t", id, ";");
      } else {
        kernel.Line(probes[num_probed++ % kProbes], " += t", id, ";");
      }
    }
    std::string sum;
    for (const std::string& probe : probes) sum += (sum.empty() ? "" : " + ") + probe;
    return sum;
  }

  void WriteWhole() const {
    const std::string probe = WriteNodes(kernel_, leaves_, graph_.size(), 0);
    for (ScalarId id = 0; id < leaves_; ++id) Store(kernel_, id, 0);
    if (probe.empty()) return;
    kernel_.Open("if (isnan(", probe, "))");
    DeclareRegisters(kernel_);
    for (ScalarId id = 1; id <= graph_.num_inputs; ++id) {
      if (last_uses_[id] != 0) kernel_.Line(Register(id), " = (double)t", id, ";");
    }
    WriteCarefulRun();
  }

  void WriteInParts() const {
    const CArray has_nan = CArray::Dense("(&has_nan)", {DType::kBool, {}});
    std::vector<CArray> outputs = kernel_.outputs();
    outputs.push_back(has_nan);
    if (!products_.suspect.empty()) kernel_.Line("unsigned char has_nan = 0;");
    for (ScalarId begin = leaves_; begin < graph_.size(); begin += kPartLength) {
      const ScalarId end = std::min(begin + kPartLength, graph_.size());
      CKernel part(kernel_, {}, outputs);
      DeclareRegisters(part);
      part.Line("(void)w;");
      const std::string probe = WriteNodes(part, begin, end, begin);
      if (!probe.empty()) part.Line("if (isnan(", probe, ")) ", part.outputs().back().At(0), " = 1;");
      for (ScalarId id = begin; id < end; ++id) {
        if (last_uses_[id] >= end) part.Line(Register(id), " = t", id, ";");
      }
      part.Finish("part", kernel_, /*may_overlap=*/true, /*is_long=*/true);
    }
    for (ScalarId id = 0; id < leaves_; ++id) Store(kernel_, id, leaves_);
    if (products_.suspect.empty()) return;
    kernel_.Open("if (has_nan)");
    WriteCarefulRun();
  }

  // The inputs are in their registers.
  void WriteCarefulRun() const {
    std::vector<std::string> constants;
    for (ScalarId id = 0; id < leaves_; ++id) {
      if (graph_.nodes[id].op == kScalarConstant)
        constants.push_back(CLiteral(graph_.nodes[id].constant(), DType::kF64));
    }
    std::vector<std::pair<ScalarOp, DType>> cases;
    std::vector<std::string> table;
    for (ScalarId id = leaves_; id < graph_.size(); ++id) {
      const ScalarNode& node = graph_.nodes[id];
      auto found = std::ranges::find(cases, std::pair(node.op, node.dtype));
      if (found == cases.end()) found = cases.emplace(found, node.op, node.dtype);
      table.push_back(Text(found - cases.begin()));
      for (const ScalarId used : {id, node.operands[0], node.operands[1], node.operands[2]})
        table.push_back(Text(registers_[used]));
    }
    const ScalarId last = std::ranges::max(registers_);
    const char* const type = last <= UINT8_MAX ? "unsigned char" : last <= UINT16_MAX ? "unsigned short" : "long";
    CDefinitions& definitions = kernel_.definitions();
    CKernel careful(kernel_, {}, {});
    DeclareRegisters(careful);
    careful.Line("w[0] = 0;");
    if (constants.size() > 1) {
      careful.Line("for (long i = 1; i < ", constants.size(), "; ++i) w[", graph_.num_inputs,
                   " + i] = ", definitions.DefineArray("constants", "double", constants), "[i];");
    }
    careful.Open("for (long i = 0; i < ", table.size(), "; i += 5)");
    careful.Line("const ", type, "* const step = ", definitions.DefineArray("steps", type, table), " + i;");
    careful.Open("switch (step[0])");
    for (size_t i = 0; i < cases.size(); ++i) {
      const auto operand = [](int position, DType dtype) {
        return Text("(",
                    dtype == DType::kBool  ? "0 != "
                    : dtype == DType::kF32 ? "(float)"
                                           : "",
                    "w[step[", position + 2, "]])");
      };
      careful.Line("case ", i, ": w[step[1]] = ", Expression(cases[i].first, cases[i].second, operand), "; break;");
    }
    careful.Finish("careful", kernel_, /*may_overlap=*/true, /*is_long=*/true);
    for (const ScalarId id : products_.suspect) Store(kernel_, id, graph_.size());
  }

  CKernel& kernel_;
  const ScalarGraph& graph_;
  ScalarId leaves_;
  RelaxedProducts products_;
  // By node: where it is stored, the last node that uses it or else 0, and its register.
  std::vector<std::vector<Element>> stores_;
  std::vector<ScalarId> last_uses_;
  std::vector<ScalarId> registers_;
};

void CallScalars(CKernel& caller, const char* stem, const ScalarGraph& graph, absl::Span<const CArray> inputs,
                 absl::Span<const CArray> outputs) {
  CKernel kernel(caller, inputs, outputs);
  WriteScalars(kernel, graph);
  kernel.Finish(stem, caller, /*may_overlap=*/true);
}

// A graph that gives the position of the path's first guard to fail, or -1. Those before `first` are known to hold.
ScalarGraph FirstFailure(const ScalarFunction::Path& path, size_t first) {
  ScalarBuilder builder(path.conditions.num_inputs);
  std::vector<ScalarId> ids(path.conditions.size());
  for (int i = 0; i < path.conditions.num_inputs; ++i) ids[ScalarGraph::Input(i)] = ScalarGraph::Input(i);
  ReplayScalars(builder, path.conditions, ids.data());
  ScalarId failure = builder.Constant(-1);
  for (size_t i = path.outcomes.size(); i-- > first;) {
    ScalarId here = builder.Constant(static_cast<double>(i));
    if (path.outcomes[i] == '0') std::swap(here, failure);
    failure = builder.Apply(ops::kWhereId, DType::kF64, ids[path.conditions.outputs[i]], failure, here);
  }
  return builder.Finish({failure});
}

// The paths agree before the guard `first`. If a guard of the first of them fails, those that part from it there
// remain.
void WritePaths(CKernel& kernel, absl::Span<const ScalarFunction::Path> paths, size_t first,
                absl::Span<const CArray> inputs, absl::Span<const CArray> outputs) {
  const ScalarFunction::Path& tried = paths[0];
  if (first >= tried.outcomes.size()) return CallScalars(kernel, "path", tried.graph, inputs, outputs);
  const int depth = kernel.depth();
  const std::string failure = kernel.NewName("failure");
  kernel.Line("double ", failure, ";");
  CallScalars(kernel, "guards", FirstFailure(tried, first), inputs,
              {CArray::Dense(Text("(&", failure, ")"), {DType::kF64, {}})});
  kernel.Open("if (", failure, " < 0)");
  CallScalars(kernel, "path", tried.graph, inputs, outputs);
  const auto parting = [&](const ScalarFunction::Path& other) {
    return std::ranges::mismatch(tried.outcomes, other.outcomes).in1 - tried.outcomes.begin();
  };
  for (auto begin = paths.begin() + 1; begin != paths.end();) {
    const auto end =
        std::find_if(begin, paths.end(), [&](const auto& other) { return parting(other) != parting(*begin); });
    kernel.Continue(Text("else if (", failure, " == ", parting(*begin), ")"));
    WritePaths(kernel, absl::MakeSpan(begin, end), parting(*begin) + 1, inputs, outputs);
    begin = end;
  }
  kernel.Continue("else");
  kernel.Fail(kCUnknownPath);
  kernel.CloseTo(depth);
}

}  // namespace

void WriteScalars(CKernel& kernel, const ScalarGraph& graph) { ScalarWriter(kernel, graph).Write(); }

void WriteScalarCall(CKernel& kernel, const ScalarFunction& function) {
  const Shape& shape = kernel.out().spec.shape;
  const CIndex example = kernel.Loops(shape.First(shape.size() - function.outputs()[0].size()));
  std::vector<CArray> inputs;
  std::vector<CArray> outputs;
  for (const CArray& input : kernel.inputs()) inputs.push_back(input.Part(example));
  for (const CArray& output : kernel.outputs()) outputs.push_back(output.Part(example));
  WritePaths(kernel, function.KnownPaths(), 0, inputs, outputs);
}

const OpDef* FindUnwritable(const ScalarGraph& graph) {
  const auto found = std::ranges::find_if_not(graph.nodes, HasCExpression, &ScalarNode::op);
  return found != graph.nodes.end() ? ops::All()[found->op] : nullptr;
}

}  // namespace spool::internal
