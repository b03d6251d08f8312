// Frame: the state of one run of a schedule. It keeps its handles for the next run.
#pragma once

#include <spool/backends/cpu/cpu_context.h>
#include <spool/backends/cpu/program/place_handle.h>
#include <spool/backends/cpu/program/schedule.h>

#include <memory>
#include <vector>

namespace spool::internal {

class Frame {
 public:
  explicit Frame(std::shared_ptr<const Schedule> schedule);
  ~Frame();

  const std::shared_ptr<const Schedule>& schedule() const { return schedule_; }

  // Moves from the inputs, which have the strides of the schedule. Gives the error, or an undefined tensor.
  Tensor Run(CpuContext& cpu, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs);

 private:
  struct Storage {
    // Undefined in the arena.
    Tensor owner;
    // The handles of the places in this storage that kernels use.
    std::vector<std::unique_ptr<PlaceHandle>> handles;
  };

  void Bind(int storage, void* base);
  void Adopt(int storage, Tensor&& owner);
  Tensor ValueOf(const CpuContext& cpu, ValueId id) const;

  // These give the error, or an undefined tensor.
  Tensor RunSteps(CpuContext& cpu);
  Tensor RunStep(CpuContext& cpu, const Schedule::Step& step, const StridedHandle* const*& arguments);
  Tensor RunEagerly(CpuContext& cpu, const Schedule::Step& step);
  Tensor Await(const CpuContext& cpu, int storage);

  std::shared_ptr<const Schedule> schedule_;
  const Schedule& s_;
  std::vector<Storage> storages_;
  // For each output: whether it can take the reference of its storage, which saves two atomic operations.
  std::vector<bool> hands_over_;
  // The storages that have an owner only during a run.
  std::vector<int> transient_;
  // The inputs and then the outputs of each step that has a kernel or a loop.
  std::vector<const StridedHandle*> arguments_;
  // Where the arena was in the last run.
  void* arena_ = nullptr;
};

}  // namespace spool::internal
