#include <spool/backends/cpu/loops/fused_lowering.h>
#include <spool/backends/cpu/program/arrange.h>
#include <spool/backends/cpu/program/schedule.h>
#include <spool/ir/interpreted_function.h>
#include <spool/ir/liveness.h>
#include <spool/ir/memory_plan.h>
#include <spool/ops/attributes.h>

#include <algorithm>
#include <numeric>

namespace spool::internal {
namespace {

using Source = Schedule::Storage::Source;

class Scheduler {
 public:
  Scheduler(Schedule& schedule, absl::Span<const Dims> strides, bool share_memory)
      : s_(schedule),
        graph_(schedule.graph),
        end_(static_cast<int>(graph_.nodes.size())),
        share_memory_(share_memory),
        liveness_(graph_, {.strides = strides,
                           .runs_eagerly =
                               [this](const GraphNode& node) {
                                 return BoundKernel(graph_, node) == nullptr && !Describe(node).has_value();
                               },
                           .in_place = share_memory}) {}

  void Run() {
    PlaceValues();
    PlanArena();
    AddSteps();
  }

 private:
  int StorageOf(ValueId id) const { return s_.places[id].storage; }

  void AddStorage(Source source, ValueId value, int time) {
    s_.storages.push_back({source, value, AreDense(graph_.values[value].spec.shape, liveness_.layout(value).strides)});
    lifetimes_.push_back({liveness_.bytes(value), time, time});
    Place(value, static_cast<int>(s_.storages.size()) - 1);
  }

  void Place(ValueId id, int storage) {
    const Liveness::Layout& layout = liveness_.layout(id);
    const TensorSpec& spec = graph_.values[id].spec;
    const ValueId first = s_.storages[storage].value;
    const bool whole = layout.byte_offset == 0 && spec == graph_.values[first].spec &&
                       layout.strides == liveness_.layout(first).strides;
    s_.places[id] = {storage, layout.byte_offset, layout.strides, whole};
    lifetimes_[storage].last = std::max(lifetimes_[storage].last, share_memory_ ? liveness_.last_use(id) : end_);
  }

  void KeepOutOfArena(int storage) {
    if (s_.storages[storage].source == Source::kArena) s_.storages[storage].source = Source::kAllocated;
  }

  void PlaceValues() {
    s_.places.resize(graph_.values.size());
    for (const ValueId input : graph_.inputs) AddStorage(Source::kInput, input, 0);
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      if (isa<StridedHandle>(graph_.values[id].constant.handle())) AddStorage(Source::kConstant, id, 0);
    }
    for (int time = 0; time < end_; ++time) {
      const GraphNode& node = graph_.nodes[time];
      const bool eager = liveness_.runs_eagerly(time);
      for (const ValueId output : node.outputs) {
        if (liveness_.IsView(output)) {
          Place(output, StorageOf(liveness_.owner(output)));
        } else if (liveness_.reused(output) != kNoValue && !eager) {
          Place(output, StorageOf(liveness_.reused(output)));
        } else {
          AddStorage(eager ? Source::kEager : Source::kArena, output, time);
        }
      }
      // An op that runs eagerly may keep its inputs.
      for (size_t i = 0; eager && i < node.inputs.size(); ++i) KeepOutOfArena(StorageOf(node.inputs[i]));
    }
    for (const ValueId output : graph_.outputs) KeepOutOfArena(StorageOf(output));
  }

  // Plans the storages of up to `most` bytes, and gives the peak of all the storages together.
  int64_t PlanUpTo(int64_t most) {
    std::vector<PlannedBlock> blocks;
    std::vector<int64_t> growth(end_ + 2);
    for (int i = 0; i < std::ssize(s_.storages); ++i) {
      const PlannedBlock& lifetime = lifetimes_[i];
      if (lifetime.bytes > most) KeepOutOfArena(i);
      if (s_.storages[i].source == Source::kArena) {
        blocks.push_back(lifetime);
      } else {
        growth[lifetime.first] += lifetime.bytes;
        growth[lifetime.last + 1] -= lifetime.bytes;
      }
    }
    s_.arena_bytes = PlanMemory(absl::MakeSpan(blocks));
    auto planned = blocks.begin();
    for (Schedule::Storage& storage : s_.storages) {
      if (storage.source == Source::kArena) storage.arena_offset = (planned++)->offset;
    }
    std::partial_sum(growth.begin(), growth.end(), growth.begin());
    return s_.arena_bytes + std::ranges::max(growth);
  }

  // The arena is held for the whole run. Where that would raise the peak, large values are allocated one by one
  // instead, which costs nothing beside computing them. How much a region needs is not known here.
  void PlanArena() {
    constexpr int64_t kHuge = 1 << 30;
    constexpr int64_t kLarge = 16 << 10;
    const int64_t peak = PlanUpTo(kHuge);
    const bool has_regions =
        std::ranges::any_of(graph_.nodes, [](const GraphNode& node) { return node.op->regions != nullptr; });
    if (share_memory_ && (has_regions || peak > liveness_.budget())) PlanUpTo(kLarge);
  }

  Schedule::Step StepFor(int time) const {
    const GraphNode& node = graph_.nodes[time];
    Schedule::Step step{.node = &node};
    if (liveness_.runs_eagerly(time)) return step;
    if (const std::optional<KernelDescription> kernel = Describe(node)) {
      step.loop = LowerLoop(*kernel);
      if (kernel->reduction.has_value()) step.reduction = &GraphOf(node.attr(attr::kFunction)).nodes.back();
    } else {
      static constexpr CpuKernel kNothing{.run = [](const CpuKernelCall&) { return absl::OkStatus(); }};
      step.kernel = BoundKernel(graph_, node);
      const auto is_empty = [&](ValueId id) { return graph_.values[id].spec.shape.Product() == 0; };
      if (std::ranges::all_of(node.outputs, is_empty)) step.kernel = &kNothing;
    }
    return step;
  }

  void AddSteps() {
    std::vector<std::vector<int>> last_needed_at(end_ + 1);
    for (int i = 0; i < std::ssize(s_.storages); ++i) {
      const Source source = s_.storages[i].source;
      if (source != Source::kArena && source != Source::kConstant) last_needed_at[lifetimes_[i].last].push_back(i);
    }
    std::vector<int>& late = s_.awaited_last;
    for (int time = 0; time < end_; ++time) {
      const GraphNode& node = graph_.nodes[time];
      if (!liveness_.IsView(node.outputs[0])) {
        Schedule::Step& step = s_.steps.emplace_back(StepFor(time));
        for (const ValueId input : node.inputs) {
          if (std::erase(late, StorageOf(input)) > 0) step.awaited.push_back(StorageOf(input));
        }
        for (const ValueId output : node.outputs) {
          const Schedule::Storage& storage = s_.storages[StorageOf(output)];
          if (storage.source == Source::kAllocated && storage.value == output)
            step.allocated.push_back(StorageOf(output));
          if (storage.source == Source::kEager && node.op->effects == Effects::kOrdered)
            late.push_back(StorageOf(output));
        }
      }
      for (const int storage : last_needed_at[time]) {
        if (!s_.steps.empty() && std::ranges::count(late, storage) == 0) s_.steps.back().released.push_back(storage);
      }
    }
  }

  Schedule& s_;
  const Graph& graph_;
  int end_;
  bool share_memory_;
  Liveness liveness_;
  // One for each storage.
  std::vector<PlannedBlock> lifetimes_;
};

}  // namespace

Schedule::Schedule(Graph pure, absl::Span<const Dims> input_strides, bool share_memory) : graph(std::move(pure)) {
  const std::vector<Dims> strides = Arrange(graph, input_strides);
  Scheduler(*this, strides, share_memory).Run();
}

}  // namespace spool::internal
