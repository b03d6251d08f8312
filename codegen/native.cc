// Native code is a pass. It puts one op in place of all the nodes between a graph's reads and its writes.
#include <spool/backends/c/c_kernel.h>
#include <spool/backends/cpu/cpu_context.h>
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel.h>
#include <spool/backends/cpu/registers/registers.h>
#include <spool/codegen/lower_for_c.h>
#include <spool/codegen/native_cache.h>
#include <spool/graph/graph_function.h>
#include <spool/ir/node_operation.h>

#include <deque>

namespace spool {
namespace internal {
namespace {

class NativeCode final : public Resource {
 public:
  static constexpr Kind kKind{"NativeCode"};

  struct Build {
    Build(DynamicLibrary loaded, std::string its_source) : library(loaded), source(std::move(its_source)) {}
    Build(const Build&) = delete;
    ~Build() { library.Close(); }

    DynamicLibrary library;
    std::string source;
    int (*run)(void* const* arrays, const void* const* constants, void* workspace) = nullptr;
    int64_t workspace_bytes = 0;
    std::vector<Tensor> constants;
    std::vector<const void*> addresses;
  };

  explicit NativeCode(Graph lowered) : Resource(kKind), lowered_(std::move(lowered)) {}

  const Build& latest() const { return *latest_.load(std::memory_order_acquire); }

  // Builds the graph with the paths that its lifted functions have taken so far.
  absl::Status Rebuild(const CpuDevice& cpu) {
    CFile file({"spool", FuseElementwise, "constants"});
    std::vector<CArray> arrays;
    for (const std::vector<ValueId>* ids : {&lowered_.inputs, &lowered_.outputs}) {
      for (const TensorSpec& spec : SpecsOf(lowered_, *ids))
        arrays.push_back(CArray::Dense(Text("((", CTypeOf(spec.dtype), "*)arrays[", arrays.size(), "])"), spec));
    }
    const absl::Span<const CArray> all(arrays);
    SPOOL_RETURN_IF_ERROR(file.AddFunction("spool_run",
                                           {{"void* const*", "arrays"}, {"const void* const*", "constants"}}, lowered_,
                                           all.first(lowered_.inputs.size()), all.last(lowered_.outputs.size())));
    std::string source = file.Source("");
    if (!builds_.empty() && builds_.back().source == source) return absl::OkStatus();
    std::vector<Tensor> constants;
    for (const Tensor& constant : file.external_constants()) {
      constants.push_back(ArrayOf(constant).dense() ? constant : cpu.Copy(ArrayOf(constant), constant.dtype()));
      if (!constants.back().defined()) return OutOfMemory(constant.spec());
    }
    const absl::StatusOr<DynamicLibrary> library = BuildLibrary(source, FlagsFor(cpu.simd()));
    SPOOL_RETURN_IF_ERROR(library.status());
    Build& build = builds_.emplace_back(*library, std::move(source));
    build.run = reinterpret_cast<decltype(build.run)>(library->Find("spool_run"));
    if (build.run == nullptr) return absl::InternalError("the C compiler made a library without the graph's function");
    build.workspace_bytes = file.workspace_bytes();
    build.constants = std::move(constants);
    for (const Tensor& constant : build.constants) build.addresses.push_back(ArrayOf(constant).data());
    latest_ = &build;
    return absl::OkStatus();
  }

  // A build costs as much as very many calls. It waits until the lifted functions have stopped finding new paths, and
  // the more they have found, the longer it waits.
  void NoteUnknownPath(const CpuDevice& cpu) {
    constexpr int64_t kMissesForEachPath = 2;
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock.owns_lock()) return;
    int64_t recordings = 0;
    ForEachScalarFunction(lowered_, [&](const ScalarFunction& function) { recordings += function.CountRecordings(); });
    misses_ = std::exchange(recordings_, recordings) == recordings ? misses_ + 1 : 0;
    // If it fails, the build that there is stays right, though slower.
    if (misses_ == kMissesForEachPath * recordings) Rebuild(cpu).IgnoreError();
  }

  std::string Describe() const override { return "native code"; }
  void Abandon(const absl::Status&) override {}

 private:
  // Unlike -march=native, these say what a cached library needs of the processor.
  static std::vector<std::string> FlagsFor(const SimdKernels& simd) {
    if (simd.vector_bytes == 64) return {"-mfma", "-mavx512f", "-mavx512vl", "-mavx512dq", "-mprefer-vector-width=256"};
    return simd.vector_bytes == 32 ? std::vector<std::string>{"-mfma", "-mavx2"} : std::vector<std::string>();
  }

  Graph lowered_;
  // Another thread may still be running an earlier one.
  std::deque<Build> builds_;
  std::atomic<const Build*> latest_ = nullptr;
  std::mutex mutex_;
  int64_t recordings_ = 0;
  // The calls that have come to an unknown path since that last changed.
  int64_t misses_ = 0;
};

constexpr Attr<ResourcePtr> kCode("code");

// Where the C gives up, the ordinary compiled function takes a new path, or says what was wrong with the data.
absl::Status RunOrdinarily(const CpuKernelCall& call) {
  TensorList inputs;
  for (const StridedHandle* input : call.inputs()) {
    if (!inputs.emplace_back(call.device().Copy(*input, input->dtype())).defined()) return OutOfMemory(input->spec());
  }
  TensorList outputs(call.num_outputs());
  call.attr(attr::kFunction)->Call(inputs, absl::MakeSpan(outputs));
  for (int i = 0; i < call.num_outputs(); ++i) {
    SPOOL_RETURN_IF_ERROR(outputs[i].status());
    call.device().CopyInto(ArrayOf(outputs[i]), call.output(i));
  }
  return absl::OkStatus();
}

absl::Status RunNative(const CpuKernelCall& call) {
  auto& code = *cast<NativeCode>(call.attr(kCode).get());
  const NativeCode::Build& build = code.latest();
  SmallVector<void*, 16> arrays;
  for (const StridedHandle* array : call.inputs()) arrays.emplace_back(array->data());
  for (const StridedHandle* array : call.outputs()) arrays.emplace_back(array->data());
  const Registers workspace(call.device(), build.workspace_bytes / 8);
  if (workspace.data() == nullptr) return workspace.status();
  const int result = build.run(arrays.data(), build.addresses.data(), workspace.data());
  if (result == kCDone) return absl::OkStatus();
  SPOOL_RETURN_IF_ERROR(RunOrdinarily(call));
  if (result == kCUnknownPath) code.NoteUnknownPath(call.device());
  return absl::OkStatus();
}

constexpr CpuKernel kNativeKernel{.run = RunNative};
constexpr OpDef kNative{.name = "Native",
                        .op_class = OpClass::kFused,
                        .inputs = {0, Arity::kAny},
                        .outputs = OpDef::kAnyOutputs,
                        .attrs = {&attr::kFunction, &kCode},
                        .shape_rule = CalledShapes,
                        .decomposition = CallAttribute,
                        .cpu_kernel = &kNativeKernel};

absl::Status MakeNative(Graph& graph) {
  const auto* cpu = dyn_cast<CpuContext>(&CurrentContext());
  if (cpu == nullptr)
    return absl::UnimplementedError(Text("native code is for a CPU, not ", CurrentContext().DefaultDevice().name()));
  Graph pure{.values = graph.values, .nodes = {}, .inputs = graph.inputs, .outputs = graph.outputs};
  std::vector<GraphNode> reads;
  std::vector<GraphNode> writes;
  for (const GraphNode& node : graph.nodes) {
    (node.writes_variables() ? writes : node.op->uses_variables() ? reads : pure.nodes).push_back(node);
    if (node.writes_variables()) pure.outputs.insert(pure.outputs.end(), node.inputs.begin(), node.inputs.end());
  }
  TrimToNodes(pure);
  if (pure.outputs.empty()) return absl::OkStatus();

  absl::StatusOr<Graph> lowered = LowerForC(pure);
  SPOOL_RETURN_IF_ERROR(lowered.status());
  const auto code = std::make_shared<NativeCode>(*std::move(lowered));
  SPOOL_RETURN_IF_ERROR(code->Rebuild(cpu->cpu()));
  GraphNode native{&kNative, pure.inputs, pure.outputs, {}, {"Compile"}};
  native.attrs = {
      {&attr::kFunction, FunctionPtr(std::make_shared<GraphFunction>("Compile", std::move(pure), PassOptions()))},
      {&kCode, ResourcePtr(code)}};
  graph.nodes = std::move(reads);
  graph.nodes.push_back(std::move(native));
  graph.nodes.insert(graph.nodes.end(), writes.begin(), writes.end());
  return absl::OkStatus();
}

}  // namespace
}  // namespace internal

NativeOption::NativeOption(bool wanted) : pass_(wanted ? internal::MakeNative : nullptr) {}

}  // namespace spool
