// Runs a graph on the CPU, by calling the kernels that its schedule has bound.
#include <spool/abstract/cancellation.h>
#include <spool/abstract/op_call.h>
#include <spool/abstract/tensors/future_handle.h>
#include <spool/backends/cpu/cpu_context.h>
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/graph/fused_lowering.h>
#include <spool/graph/program.h>
#include <spool/graph/schedule.h>

#include <algorithm>
#include <mutex>

namespace spool::internal {
namespace {

using Source = Schedule::Storage::Source;

// What a kernel sees of a place. Only its address changes from run to run.
class PlaceHandle final : public StridedHandle {
 public:
  static constexpr Kind kKind{"PlaceHandle", &StridedHandle::kKind};

  explicit PlaceHandle(const Schedule::Place& place)
      : StridedHandle(kKind, place.spec, Device::Cpu(), nullptr, place.strides) {}
  ~PlaceHandle() override = default;

  using StridedHandle::set_data;
  absl::Status CopyToHost(void* destination) const override {
    StridedReader(*this).Copy(0, size(), destination);
    return absl::OkStatus();
  }
};

// The state of one run. It keeps its handles for the next.
class Frame {
 public:
  Frame(const Graph& graph, const Schedule& schedule)
      : graph_(graph), s_(schedule), owners_(s_.storages.size()), bases_(s_.storages.size()) {
    std::vector<PlaceHandle*> by_place(s_.places.size());
    for (const int place : s_.arguments) {
      if (by_place[place] == nullptr) {
        by_place[place] = bound_.emplace_back(&s_.places[place], new PlaceHandle(s_.places[place])).second.get();
      }
      arguments_.push_back(by_place[place]);
    }
  }

  // Gives the error, or an undefined tensor.
  Tensor Compute(CpuContext& cpu, absl::Span<const Tensor> inputs) {
    const CpuDevice& device = cpu.cpu();
    const Buffer arena = s_.arena_bytes > 0 ? device.allocator().Allocate(s_.arena_bytes) : Buffer();
    if (arena.data() == nullptr && s_.arena_bytes > 0) return OutOfRoom({DType::kU8, s_.arena_bytes});
    for (size_t i = 0; i < s_.storages.size(); ++i) {
      const Schedule::Storage& storage = s_.storages[i];
      if (storage.source == Source::kArena) {
        bases_[i] = static_cast<char*>(arena.data()) + storage.where;
        continue;
      }
      const Tensor& owner = storage.source == Source::kConstant ? graph_.values[storage.where].constant
                                                                : (owners_[i] = Obtain(device, storage, inputs));
      if (!owner.defined()) return OutOfRoom(storage.spec);
      if (CarriesError(owner)) return owner;
      bases_[i] = static_cast<char*>(ArrayOf(owner).data());
    }
    for (const auto& [place, handle] : bound_) handle->set_data(bases_[place->storage] + place->offset);
    for (const Schedule::Step& step : s_.steps) {
      if (CancellationRequested()) return PublicCall("Compile").Fail(WasCancelled());
      if (!late_.empty()) [[unlikely]] {
        if (Tensor failure = AwaitInputs(device, step); failure.defined()) return failure;
      }
      if (Tensor failure = RunStep(cpu, step); failure.defined()) return failure;
    }
    for (const LateResult& late : late_) {
      // A place in the arena that no step has read belongs to another value by now.
      const bool wanted = s_.storages[late.storage].source == Source::kResult;
      if (Tensor failure = Receive(device, late, wanted); failure.defined()) return failure;
    }
    return {};
  }

  Tensor ValueOf(ValueId id) const {
    if (graph_.values[id].constant.defined()) return graph_.values[id].constant;
    const Schedule::Place& place = s_.places[id];
    const Schedule::Storage& storage = s_.storages[place.storage];
    const Tensor& owner =
        storage.source == Source::kConstant ? graph_.values[storage.where].constant : owners_[place.storage];
    if (place.offset == 0 && place.spec == owner.spec() && place.strides == ArrayOf(owner).strides()) return owner;
    return MakeTensor<CpuHandle>(place.spec, owner.device(), owner, bases_[place.storage] + place.offset,
                                 place.strides);
  }

  void Clear() {
    std::ranges::fill(owners_, Tensor());
    late_.clear();
  }

 private:
  // One that another thread is still computing, as for a collective. Steps that do not read it go ahead.
  struct LateResult {
    Tensor future;
    int storage;
    const StridedHandle* destination;
  };

  int StorageOf(size_t argument) const { return s_.places[s_.arguments[argument]].storage; }

  static Tensor Receive(const CpuDevice& device, const LateResult& late, bool wanted) {
    const Tensor& result = Awaited(late.future);
    if (CarriesError(result)) return result;
    if (wanted) device.CopyInto(ArrayOf(result), *late.destination);
    return {};
  }

  Tensor AwaitInputs(const CpuDevice& device, const Schedule::Step& step) {
    for (size_t i = 0; i < step.num_inputs; ++i) {
      const auto late = std::ranges::find(late_, StorageOf(step.first_argument + i), &LateResult::storage);
      if (late == late_.end()) continue;
      if (Tensor failure = Receive(device, *late, /*wanted=*/true); failure.defined()) return failure;
      late_.erase(late);
    }
    return {};
  }

  static Tensor OutOfRoom(const TensorSpec& spec) { return PublicCall("Compile").Fail(OutOfMemory(spec)); }

  Tensor Obtain(const CpuDevice& device, const Schedule::Storage& storage, absl::Span<const Tensor> inputs) const {
    if (storage.source == Source::kResult) return device.Allocate(storage.spec);
    if (storage.source == Source::kInput) return device.Dense(inputs[storage.where]);
    const Tensor value = OpCall(ops::kReadVariable, graph_.values[storage.where].constant).Run();
    return CarriesError(value) ? value : device.Dense(value);
  }

  Tensor RunStep(CpuContext& cpu, const Schedule::Step& step) {
    const CpuKernelCall::Arrays inputs(arguments_.data() + step.first_argument, step.num_inputs);
    const CpuKernelCall::Arrays outputs(inputs.end(), step.num_outputs);
    if (step.node == nullptr) {
      cpu.cpu().CopyInto(*inputs[0], *outputs[0]);
      return {};
    }
    const GraphNode& node = *step.node;
    const CpuKernelCall call(cpu.cpu(), *node.op, Attrs(node.attrs), inputs, outputs);
    if (step.loop.has_value()) {
      (FusesAsReduction(node) ? RunFusedReduction : RunFusedLoop)(*step.loop, call);
      return {};
    }
    if (step.kernel == nullptr) return RunEagerly(cpu, step, inputs, outputs);
    const absl::Status status = CallKernel(*step.kernel, cpu, call);
    if (status.ok()) return {};
    return ErrorTensor(
        Prefixed(ToString(node.origin.function != nullptr ? node.origin : Origin{node.op->name}), status));
  }

  Tensor RunEagerly(CpuContext& cpu, const Schedule::Step& step, CpuKernelCall::Arrays inputs,
                    CpuKernelCall::Arrays outputs) {
    const GraphNode& node = *step.node;
    // These stay referenced here, so no op takes their memory for its own.
    TensorList borrowed;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Tensor& constant = graph_.values[node.inputs[i]].constant;
      borrowed.push_back(constant.defined() ? constant
                                            : MakeTensor<CpuHandle>(inputs[i]->spec(), cpu.device(), Tensor(),
                                                                    inputs[i]->data(), inputs[i]->strides()));
    }
    const OriginScope named(node.origin);
    TensorList results(outputs.size());
    OpCall(*node.op).AddAll(borrowed).SetAll(Attrs(node.attrs)).Run(absl::MakeSpan(results));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (node.op->op_class == OpClass::kCollective) {
        late_.push_back({std::move(results[i]), StorageOf(step.first_argument + inputs.size() + i), outputs[i]});
        if (CarriesError(late_.back().future)) return late_.back().future;
        continue;
      }
      const Tensor& result = Awaited(results[i]);
      if (CarriesError(result)) return result;
      if (!isa<StridedHandle>(result.handle()) || result.spec() != outputs[i]->spec()) {
        return PublicCall(node.op->name).Refuse("gave ", result, ", but its shape rule says ", outputs[i]->spec());
      }
      cpu.cpu().CopyInto(ArrayOf(result), *outputs[i]);
    }
    return {};
  }

  const Graph& graph_;
  const Schedule& s_;
  // By storage.
  std::vector<Tensor> owners_;
  std::vector<char*> bases_;
  std::vector<std::pair<const Schedule::Place*, std::unique_ptr<PlaceHandle>>> bound_;
  std::vector<const StridedHandle*> arguments_;
  std::vector<LateResult> late_;
};

class CpuProgram final : public Program {
 public:
  CpuProgram(Graph optimized, bool share_memory) : Program(std::move(optimized)), schedule_(graph(), share_memory) {}

  void Run(DeviceContext& device, absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override {
    std::unique_ptr<Frame> frame = TakeFrame();
    TensorList values;
    Tensor failure = frame->Compute(*cast<CpuContext>(&device), inputs);
    if (!failure.defined()) {
      for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = frame->ValueOf(graph().outputs[i]);
      values.reserve(written().size());
      for (const ValueId id : written()) values.push_back(frame->ValueOf(id));
    }
    // The variables' old values must be let go before an update can write over them.
    frame->Clear();
    if (!failure.defined()) failure = Write(values);
    if (failure.defined()) std::ranges::fill(outputs, failure);
    const std::lock_guard lock(mutex_);
    idle_frames_.push_back(std::move(frame));
  }

 private:
  std::unique_ptr<Frame> TakeFrame() const {
    const std::lock_guard lock(mutex_);
    if (idle_frames_.empty()) return std::make_unique<Frame>(graph(), schedule_);
    std::unique_ptr<Frame> frame = std::move(idle_frames_.back());
    idle_frames_.pop_back();
    return frame;
  }

  Schedule schedule_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Frame>> idle_frames_;
};

}  // namespace

std::unique_ptr<Program> MakeCpuProgram(Graph optimized, bool share_memory) {
  return std::make_unique<CpuProgram>(std::move(optimized), share_memory);
}

}  // namespace spool::internal
