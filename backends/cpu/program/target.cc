#include <spool/backends/cpu/fusions/fusions.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/program/frame.h>
#include <spool/backends/cpu/program/target.h>
#include <spool/backends/cpu/registers/register_loop.h>

#include <algorithm>
#include <mutex>

namespace spool::internal {
namespace {

// Inputs are read where they lie, so there is a schedule for each set of strides that they come with.
class CpuProgram final : public Program {
 public:
  CpuProgram(Graph graph, bool share_memory) : graph_(std::move(graph)), share_memory_(share_memory) {}

  Tensor Run(AbstractContext& device, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const override {
    std::unique_ptr<Frame> frame = TakeFrame(inputs);
    Tensor failure = frame->Run(*cast<CpuContext>(&device), inputs, outputs);
    const std::lock_guard lock(mutex_);
    const auto plan = std::ranges::find(plans_, frame->schedule(), &Plan::schedule);
    if (plan != plans_.end()) plan->idle_frames.push_back(std::move(frame));
    return failure;
  }

 private:
  static constexpr size_t kMaxPlans = 8;

  struct Plan {
    bool Fits(absl::Span<const Tensor> inputs) const {
      return std::ranges::equal(inputs, strides, [](const Tensor& input, const std::optional<Dims>& planned) {
        return ArrayOf(input).dense() ? !planned.has_value() : planned == ArrayOf(input).strides();
      });
    }

    // The strides of each input that is not dense.
    std::vector<std::optional<Dims>> strides;
    std::shared_ptr<const Schedule> schedule;
    std::vector<std::unique_ptr<Frame>> idle_frames = {};
  };

  std::unique_ptr<Frame> TakeFrame(absl::Span<const Tensor> inputs) const {
    const std::lock_guard lock(mutex_);
    auto plan = std::ranges::find_if(plans_, [&](const Plan& known) { return known.Fits(inputs); });
    if (plan == plans_.end()) {
      std::vector<Dims> strides;
      std::vector<std::optional<Dims>> unless_dense;
      for (const Tensor& input : inputs) {
        strides.push_back(ArrayOf(input).strides());
        unless_dense.push_back(ArrayOf(input).dense() ? std::nullopt : std::optional(strides.back()));
      }
      if (plans_.size() == kMaxPlans) plans_.pop_back();
      plan = plans_.insert(plans_.begin(),
                           {std::move(unless_dense), std::make_shared<const Schedule>(graph_, strides, share_memory_)});
    }
    if (plan->idle_frames.empty()) return std::make_unique<Frame>(plan->schedule);
    std::unique_ptr<Frame> frame = std::move(plan->idle_frames.back());
    plan->idle_frames.pop_back();
    return frame;
  }

  Graph graph_;
  bool share_memory_;
  mutable std::mutex mutex_;
  // The newest is first.
  mutable std::vector<Plan> plans_;
};

bool StepAdam(AbstractContext& device, const GraphNode& update, absl::Span<const AbstractTensorHandle* const> inputs) {
  PooledVector<const StridedHandle*> arrays(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    arrays[i] = dyn_cast<StridedHandle>(inputs[i]);
    if (arrays[i] == nullptr || !arrays[i]->dense()) return false;
    if (i >= update.outputs.size()) continue;
    const auto* state = dyn_cast<CpuHandle>(inputs[i]);
    if (state == nullptr || !state->unique() || !state->alone()) return false;
  }
  const CpuKernelCall::Arrays all(arrays);
  return AdamKernel(
             {cast<CpuContext>(&device)->cpu(), *update.op, Attrs(update.attrs), all, all.first(update.outputs.size())})
      .ok();
}

class CpuCompiler final : public Target {
 public:
  constexpr explicit CpuCompiler(int64_t panel_bytes) : panel_bytes_(panel_bytes) {}

  int64_t panel_bytes() const { return panel_bytes_; }

  bool Supports(const AbstractOperation& op) const override {
    // FuseBatchNorms gives it a kernel.
    if (&op.def() == &ops::kTrackMoments) return SuitsFusedBatchNorm(op.input(0).spec());
    return FindCpuKernel(op) != nullptr;
  }

  void Scalarize(Graph& graph) const override { MoveToRegisters(graph); }
  void ScalarizeParts(Graph& graph) const override { MoveTinyRunsToRegisters(graph); }

  std::vector<ValueId> Fuse(Graph& graph, absl::Span<const ValueId> steady) const override {
    FuseBatchNorms(graph);
    FoldIntoFilters(graph);
    PairSlopes(graph);
    ReadHalvesDirectly(graph);
    return PackSteadyWeights(graph, steady, panel_bytes_);
  }

  Updater UpdaterFor(const OpDef& op) const override { return &op == &ops::kAdamUpdate ? StepAdam : nullptr; }

  std::unique_ptr<Program> Lower(Graph graph, bool share_memory) const override {
    return std::make_unique<CpuProgram>(std::move(graph), share_memory);
  }

 private:
  int64_t panel_bytes_;
};

}  // namespace

const Target& CpuTarget(const SimdKernels& simd) {
  // Scalar code has two elements of either dtype in a panel, so it packs no weights.
  static constexpr CpuCompiler kTargets[] = {CpuCompiler(32), CpuCompiler(64), CpuCompiler(256), CpuCompiler(0)};
  return *std::ranges::find(kTargets, kTargets + 3, simd.f32.panel_columns * 4, &CpuCompiler::panel_bytes);
}

}  // namespace spool::internal
