#include <spool/abstract/state/variable_cell.h>
#include <spool/backends/c/c_kernel.h>
#include <spool/codegen/c_names.h>
#include <spool/codegen/export_c.h>
#include <spool/codegen/lower_for_c.h>
#include <spool/graph/graph_function.h>
#include <spool/graph/trace/tracer.h>
#include <spool/graph/tracing_context.h>
#include <spool/io/file_systems/file.h>
#include <spool/ir/node_operation.h>

#include <absl/strings/ascii.h>

#include <algorithm>
#include <set>

namespace spool {
namespace internal {
namespace {

absl::Status CheckEveryBranchIsTaken(const ScalarFunction& function) {
  if (!function.branches()) return absl::OkStatus();
  const std::vector<ScalarFunction::Path> paths = function.KnownPaths();
  for (const ScalarFunction::Path& path : paths) {
    std::string other;
    for (size_t i = 0; i < path.outcomes.size(); ++i) {
      other.push_back(path.outcomes[i] == '1' ? '0' : '1');
      const auto taken = std::ranges::lower_bound(paths, other, {}, &ScalarFunction::Path::outcomes);
      if (taken == paths.end() || !taken->outcomes.starts_with(other)) {
        return absl::FailedPreconditionError(Text("a lifted function has a branch that no example took: on one of its ",
                                                  paths.size(), " known paths, comparison ", i + 1, " is always ",
                                                  path.outcomes[i] == '1' ? "true" : "false",
                                                  ". Add `examples`, or set `allow_untaken_branches`"));
      }
      other.back() = path.outcomes[i];
    }
  }
  return absl::OkStatus();
}

class Exporter {
 public:
  explicit Exporter(const ExportOptions& options) : options_(options), file_({options.name, FuseElementwise}) {}

  absl::Status Run(absl::Span<const ExportedFunction> functions, const std::string& path) {
    if (!path.ends_with(".c")) return Invalid("the path must end in \".c\"");
    SPOOL_RETURN_IF_ERROR(CheckCName(options_.name));
    std::set<std::string> names = {StateType(), options_.name + "_initial_state", Macro("WORKSPACE_BYTES"),
                                   Macro("H_")};
    for (const ExportedFunction& function : functions) {
      SPOOL_RETURN_IF_ERROR(CheckCName(NameOf(function)));
      if (!names.insert(NameOf(function)).second || (!function.name.empty() && !absl::ascii_isalpha(function.name[0])))
        return Invalid("the name ", Quoted(function.name), " is in use, or does not start with a letter");
      SPOOL_RETURN_IF_ERROR(function.graph.Check());
      FindState(function.graph);
    }
    if (functions.empty()) return Invalid("there is no function to write");
    for (const ExportedFunction& function : functions) SPOOL_RETURN_IF_ERROR(Add(function));

    // The source repeats the header, so that no file's name has to appear in it.
    const std::string header = Header();
    SPOOL_RETURN_IF_ERROR(ReplaceFile(path, kBanner + file_.Source(header + InitialState())));
    return ReplaceFile(path.substr(0, path.size() - 1) + "h", kBanner + header);
  }

 private:
  static constexpr char kBanner[] = "/* Written by Spool's ExportC. */\n";

  struct Member {
    Variable variable;
    std::string name;
  };

  std::string NameOf(const ExportedFunction& function) const {
    return function.name.empty() ? options_.name : Text(options_.name, "_", function.name);
  }
  std::string StateType() const { return options_.name + "_state"; }
  std::string Macro(const char* suffix) const { return Text(absl::AsciiStrToUpper(options_.name), "_", suffix); }

  const Member* MemberFor(const Tensor& cell) const {
    const auto found =
        std::ranges::find(state_, cell.handle(), [](const Member& member) { return member.variable.cell().handle(); });
    return found != state_.end() ? &*found : nullptr;
  }

  void FindState(const Graph& graph) {
    for (const GraphNode& node : graph.nodes) {
      for (size_t i = 0; i < node.inputs.size() && node.writes_variables(); i += 2) {
        const GraphValue& value = graph.values[node.inputs[i]];
        if (MemberFor(value.constant) != nullptr) continue;
        state_.push_back({Variable::FromCell(value.constant),
                          Text("v", state_.size(), value.name.empty() ? "" : "_", CNameFrom(value.name))});
      }
    }
  }

  // The graph without its variables. The state that it `uses` follows its inputs, and the part that it `writes` its
  // outputs.
  static absl::StatusOr<Graph> Purified(const Graph& graph, const std::vector<const Member*>& uses,
                                        const std::vector<const Member*>& writes) {
    Specs specs = SpecsOf(graph, graph.inputs);
    for (const Member* member : uses) specs.push_back(member->variable.spec());
    PublicCall call("ExportC");
    const auto replay = [&](absl::Span<Tensor> inputs) {
      Tracer& tracer = cast<TracingContext>(&CurrentContext())->tracer();
      for (const GraphValue& value : graph.values) {
        if (IsVariable(value))
          tracer.Bind(Variable::FromCell(value.constant), cast<VariableCell>(value.constant.handle())->Load());
      }
      for (size_t i = 0; i < uses.size(); ++i) tracer.Bind(uses[i]->variable, inputs[graph.inputs.size() + i]);
      TensorList outputs(graph.outputs.size());
      call.Allow(Replay(graph, inputs.first(graph.inputs.size()), absl::MakeSpan(outputs)));
      for (const Member* member : writes) outputs.push_back(member->variable.Read());
      return outputs;
    };
    Graph pure = TraceFlat(call, replay, specs);
    if (call.failed()) return call.error().status();
    return pure;
  }

  static absl::Status RunExamples(const Graph& pure, const std::vector<const Member*>& uses,
                                  const std::vector<std::vector<Tensor>>& examples) {
    ForEachScalarFunction(pure, &ScalarFunction::KeepEveryPath);
    for (size_t i = 0; i < examples.size(); ++i) {
      TensorList inputs(examples[i].begin(), examples[i].end());
      if (inputs.size() + uses.size() != pure.inputs.size())
        return Invalid("example ", i, " has ", inputs.size(), " tensors, but the graph takes ",
                       pure.inputs.size() - uses.size());
      for (const Member* member : uses) inputs.push_back(member->variable.Read());
      TensorList outputs(pure.outputs.size());
      Interpreted(Text("example ", i), pure)->Call(inputs, absl::MakeSpan(outputs));
      for (const Tensor& output : outputs) SPOOL_RETURN_IF_ERROR(output.status());
    }
    return absl::OkStatus();
  }

  absl::Status Add(const ExportedFunction& function) {
    const Graph& graph = function.graph;
    std::vector<const Member*> uses;
    std::vector<const Member*> writes;
    for (const GraphNode& node : graph.nodes) {
      for (const ValueId input : node.inputs) {
        const Member* member = MemberFor(graph.values[input].constant);
        if (member != nullptr && std::ranges::count(uses, member) == 0) uses.push_back(member);
        if (member != nullptr && node.writes_variables() && std::ranges::count(writes, member) == 0)
          writes.push_back(member);
      }
    }
    absl::StatusOr<Graph> pure = Purified(graph, uses, writes);
    SPOOL_RETURN_IF_ERROR(pure.status());
    SPOOL_RETURN_IF_ERROR(RunExamples(*pure, uses, function.examples.empty() ? options_.examples : function.examples));
    pure = LowerForC(*pure);
    SPOOL_RETURN_IF_ERROR(pure.status());
    absl::Status complete;
    if (!options_.allow_untaken_branches)
      ForEachScalarFunction(*pure,
                            [&](const ScalarFunction& lifted) { complete.Update(CheckEveryBranchIsTaken(lifted)); });
    SPOOL_RETURN_IF_ERROR(complete);

    std::vector<std::pair<std::string, std::string>> parameters;
    std::string comment;
    const auto arrays_of = [&](const std::vector<ValueId>& ids, bool are_inputs,
                               const std::vector<const Member*>& members) {
      std::vector<CArray> arrays;
      for (const TensorSpec& spec : SpecsOf(graph, ids)) {
        const std::string name = Text(are_inputs ? "x" : "y", arrays.size());
        parameters.emplace_back(Text(are_inputs ? "const " : "", CTypeOf(spec.dtype), "*"), name);
        comment += Text(comment.empty() ? "" : ", ", name, ": ", spec);
        arrays.push_back(CArray::Dense(name, spec));
      }
      for (const Member* member : members)
        arrays.push_back(CArray::Dense("state->" + member->name, member->variable.spec()));
      return arrays;
    };
    const std::vector<CArray> inputs = arrays_of(graph.inputs, true, uses);
    const std::vector<CArray> outputs = arrays_of(graph.outputs, false, writes);
    if (!uses.empty()) parameters.emplace_back(Text(writes.empty() ? "const " : "", StateType(), "*"), "state");
    prototypes_ += Text("/* ", comment, " */\nint ", NameOf(function), "(");
    for (const auto& [type, name] : parameters) prototypes_ += Text(type, " ", name, ", ");
    prototypes_ += "void* workspace);\n\n";
    return file_.AddFunction(NameOf(function), parameters, *pure, inputs, outputs);
  }

  std::string Header() const {
    std::string state;
    for (const Member& member : state_) {
      const TensorSpec& spec = member.variable.spec();
      state += Text("  ", CTypeOf(spec.dtype), " ", member.name, "[", std::max<int64_t>(spec.shape.Product(), 1),
                    "]; /* ", spec, " */\n");
    }
    if (!state.empty()) {
      state = Text("typedef struct {\n", state, "} ", StateType(), ";\n\nextern const ", StateType(), " ",
                   options_.name, "_initial_state;\n\n");
    }
    return Text("#ifndef ", Macro("H_"), "\n#define ", Macro("H_"),
                "\n\n/* A call needs this much memory, aligned to 8 bytes, and keeps nothing in it. */\n#define ",
                Macro("WORKSPACE_BYTES"), " ", file_.workspace_bytes(),
                "\n\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n", state, "/* A function returns 0, or ",
                int{kCBadData}, " for bad data such as an index out of range, or ", int{kCUnknownPath},
                " for a branch that was not\n   exported. It writes nothing unless it succeeds. Its arrays are dense "
                "and row-major. */\n\n",
                prototypes_, "#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
  }

  std::string InitialState() const {
    std::string members;
    for (const Member& member : state_) members += CInitializer(CLiteralsOf(member.variable.Read())) + ",\n";
    return members.empty() ? ""
                           : Text("\nconst ", StateType(), " ", options_.name, "_initial_state = {\n", members, "};\n");
  }

  const ExportOptions& options_;
  CFile file_;
  std::vector<Member> state_;
  std::string prototypes_;
};

}  // namespace
}  // namespace internal

absl::Status ExportC(const Graph& graph, const std::string& path, const ExportOptions& options) {
  return ExportC(std::vector<ExportedFunction>{{"", graph}}, path, options);
}

absl::Status ExportC(absl::Span<const ExportedFunction> functions, const std::string& path,
                     const ExportOptions& options) {
  const ContextScope below_transforms(internal::BaseContext());
  return internal::ReportAbout("ExportC", path, internal::Exporter(options).Run(functions, path));
}

}  // namespace spool
