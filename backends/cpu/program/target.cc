#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/program/frame.h>
#include <spool/backends/cpu/program/target.h>

#include <algorithm>
#include <mutex>

namespace spool::internal {
namespace {

bool FitsStrides(const Schedule& schedule, absl::Span<const Tensor> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const StridedHandle& input = ArrayOf(inputs[i]);
    const Dims& planned = schedule.places[schedule.graph.inputs[i]].strides;
    if (input.dense() ? !AreDense(input.shape(), planned) : input.strides() != planned) return false;
  }
  return true;
}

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
    std::shared_ptr<const Schedule> schedule;
    std::vector<std::unique_ptr<Frame>> idle_frames = {};
  };

  std::unique_ptr<Frame> TakeFrame(absl::Span<const Tensor> inputs) const {
    const std::lock_guard lock(mutex_);
    auto plan = std::ranges::find_if(plans_, [&](const Plan& known) { return FitsStrides(*known.schedule, inputs); });
    if (plan == plans_.end()) {
      std::vector<Dims> strides;
      for (const Tensor& input : inputs) strides.push_back(ArrayOf(input).strides());
      if (plans_.size() == kMaxPlans) plans_.pop_back();
      plan = plans_.insert(plans_.begin(), {std::make_shared<const Schedule>(graph_, strides, share_memory_)});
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

class CpuCompiler final : public Target {
 public:
  bool Supports(const AbstractOperation& op) const override { return FindCpuKernel(op) != nullptr; }
  bool fuses_epilogues() const override { return true; }
  std::unique_ptr<Program> Lower(Graph graph, bool share_memory) const override {
    return std::make_unique<CpuProgram>(std::move(graph), share_memory);
  }
};

}  // namespace

const Target& CpuTarget() {
  static constexpr CpuCompiler kTarget;
  return kTarget;
}

}  // namespace spool::internal
