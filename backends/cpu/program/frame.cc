#include <spool/abstract/cancellation.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/abstract/tensors/future_handle.h>
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/program/frame.h>

namespace spool::internal {
namespace {

bool RunsEagerly(const Schedule::Step& step) { return step.kernel == nullptr && !step.loop.has_value(); }

Tensor OutOfRoom(const TensorSpec& spec) { return PublicCall("Compile").Fail(OutOfMemory(spec)); }

}  // namespace

Frame::Frame(std::shared_ptr<const Schedule> schedule)
    : schedule_(std::move(schedule)),
      s_(*schedule_),
      storages_(s_.storages.size()),
      hands_over_(s_.graph.outputs.size()) {
  std::vector<const PlaceHandle*> by_value(s_.places.size());
  const auto add_argument = [&](ValueId id) {
    if (by_value[id] == nullptr) {
      const Schedule::Place& place = s_.places[id];
      by_value[id] = storages_[place.storage]
                         .handles.emplace_back(new PlaceHandle(s_.graph.values[id].spec, place.strides, place.offset))
                         .get();
    }
    arguments_.push_back(by_value[id]);
  };
  for (const Schedule::Step& step : s_.steps) {
    if (RunsEagerly(step)) continue;
    std::ranges::for_each(step.node->inputs, add_argument);
    std::ranges::for_each(step.node->outputs, add_argument);
  }
  for (int i = 0; i < std::ssize(storages_); ++i) {
    const Schedule::Storage& storage = s_.storages[i];
    if (storage.source == Schedule::Storage::Source::kConstant) {
      Adopt(i, Tensor(s_.graph.values[storage.value].constant));
    } else if (storage.source != Schedule::Storage::Source::kArena) {
      transient_.push_back(i);
    }
  }
  std::vector<bool> needed_later(storages_.size());
  for (size_t i = hands_over_.size(); i-- > 0;) {
    const Schedule::Place& place = s_.places[s_.graph.outputs[i]];
    hands_over_[i] =
        place.whole && !needed_later[place.storage] && std::ranges::binary_search(transient_, place.storage);
    needed_later[place.storage] = true;
  }
}

Frame::~Frame() = default;

void Frame::Bind(int storage, void* base) {
  for (const std::unique_ptr<PlaceHandle>& handle : storages_[storage].handles) handle->Bind(base);
}

void Frame::Adopt(int storage, Tensor&& owner) {
  Bind(storage, ArrayOf(owner).data());
  storages_[storage].owner = std::move(owner);
}

Tensor Frame::ValueOf(const CpuContext& cpu, ValueId id) const {
  const Schedule::Place& place = s_.places[id];
  const Tensor& owner = storages_[place.storage].owner;
  if (place.whole) return owner;
  return MakeTensor<CpuHandle>(s_.graph.values[id].spec, cpu.device(), owner,
                               static_cast<char*>(ArrayOf(owner).data()) + place.offset, place.strides);
}

Tensor Frame::Run(CpuContext& cpu, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) {
  for (int i = 0; i < std::ssize(inputs); ++i) Adopt(i, std::move(inputs[i]));
  Tensor failure = RunSteps(cpu);
  for (size_t i = 0; i < outputs.size() && !failure.defined(); ++i) {
    const ValueId id = s_.graph.outputs[i];
    outputs[i] = hands_over_[i] ? std::move(storages_[s_.places[id].storage].owner) : ValueOf(cpu, id);
  }
  for (const int storage : transient_) storages_[storage].owner = {};
  return failure;
}

Tensor Frame::RunSteps(CpuContext& cpu) {
  const Buffer arena = s_.arena_bytes > 0 ? cpu.cpu().allocator().Allocate(s_.arena_bytes) : Buffer();
  if (arena.data() == nullptr && s_.arena_bytes > 0) return OutOfRoom({DType::kU8, s_.arena_bytes});
  if (arena.data() != arena_) {
    arena_ = arena.data();
    for (int i = 0; i < std::ssize(storages_); ++i) {
      const Schedule::Storage& storage = s_.storages[i];
      if (storage.source == Schedule::Storage::Source::kArena)
        Bind(i, static_cast<char*>(arena_) + storage.arena_offset);
    }
  }

  const StridedHandle* const* arguments = arguments_.data();
  for (const Schedule::Step& step : s_.steps) {
    if (CancellationRequested()) return PublicCall("Compile").Fail(WasCancelled());
    if (Tensor failure = RunStep(cpu, step, arguments); failure.defined()) return failure;
    for (const int storage : step.released) storages_[storage].owner = {};
  }
  for (const int storage : s_.awaited_last) {
    if (Tensor failure = Await(cpu, storage); failure.defined()) return failure;
  }
  return {};
}

// Moves `arguments` past those of the step.
Tensor Frame::RunStep(CpuContext& cpu, const Schedule::Step& step, const StridedHandle* const*& arguments) {
  for (const int storage : step.awaited) {
    if (Tensor failure = Await(cpu, storage); failure.defined()) return failure;
  }
  if (RunsEagerly(step)) return RunEagerly(cpu, step);
  for (const int storage : step.allocated) {
    const ValueId value = s_.storages[storage].value;
    const TensorSpec& spec = s_.graph.values[value].spec;
    Tensor owner =
        s_.storages[storage].dense ? cpu.cpu().Allocate(spec) : cpu.cpu().Allocate(spec, s_.places[value].strides);
    if (!owner.defined()) return OutOfRoom(spec);
    Adopt(storage, std::move(owner));
  }

  const CpuKernelCall::Arrays inputs(arguments, step.node->inputs.size());
  const CpuKernelCall::Arrays outputs(inputs.end(), step.node->outputs.size());
  arguments = outputs.end();
  const GraphNode& node = step.reduction != nullptr ? *step.reduction : *step.node;
  const CpuKernelCall call(cpu.cpu(), *node.op, Attrs(node.attrs), inputs, outputs);
  if (step.loop.has_value()) {
    if (outputs[0]->size() > 0) (step.reduction != nullptr ? RunFusedReduction : RunFusedLoop)(*step.loop, call);
    return {};
  }
  const absl::Status status = CallKernel(*step.kernel, cpu, call);
  if (status.ok()) return {};
  return ErrorTensor(Prefixed(ToString(node.origin.function != nullptr ? node.origin : Origin{node.op->name}), status));
}

Tensor Frame::RunEagerly(CpuContext& cpu, const Schedule::Step& step) {
  const GraphNode& node = *step.node;
  const OriginScope named(node.origin);
  OpCall call(*node.op);
  for (const ValueId input : node.inputs) call.Add(ValueOf(cpu, input));
  // The op then has the last reference to the inputs that it is the last to use, and may write over them.
  for (const int storage : step.released) storages_[storage].owner = {};

  TensorList results(node.outputs.size());
  call.SetAll(Attrs(node.attrs)).Run(absl::MakeSpan(results));
  for (size_t i = 0; i < results.size(); ++i) {
    if (CarriesError(results[i])) return results[i];
    const int storage = s_.places[node.outputs[i]].storage;
    storages_[storage].owner = std::move(results[i]);
    if (node.op->effects == Effects::kOrdered) continue;
    if (Tensor failure = Await(cpu, storage); failure.defined()) return failure;
  }
  return {};
}

// Gives the result of an op that ran eagerly the layout that the schedule takes it to have.
Tensor Frame::Await(const CpuContext& cpu, int storage) {
  Tensor result = Awaited(storages_[storage].owner);
  if (CarriesError(result)) return result;
  const TensorSpec& spec = s_.graph.values[s_.storages[storage].value].spec;
  if (!isa<StridedHandle>(result.handle()) || result.spec() != spec) {
    return PublicCall("Compile").Refuse("an op gave ", result, ", but its shape rule says ", spec);
  }
  const Dims& strides = s_.places[s_.storages[storage].value].strides;
  if (!LieAlike(spec.shape, ArrayOf(result).strides(), strides)) {
    const Tensor given = std::exchange(result, cpu.cpu().Allocate(spec, strides));
    if (!result.defined()) return OutOfRoom(spec);
    cpu.cpu().CopyInto(ArrayOf(given), ArrayOf(result));
  }
  Adopt(storage, std::move(result));
  return {};
}

}  // namespace spool::internal
