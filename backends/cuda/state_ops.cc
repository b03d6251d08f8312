#include <spool/abstract/variable_cell.h>
#include <spool/backends/cell_locks.h>
#include <spool/backends/cuda/cuda_handle.h>
#include <spool/backends/cuda/kernels/elementwise.h>
#include <spool/backends/cuda/state_ops.h>
#include <spool/ops/attributes.h>
#include <spool/ops/op_list.h>
#include <spool/ops/update.h>

#include <algorithm>

namespace spool::cuda {
namespace {

using internal::TensorList;
using internal::VariableCell;
using In = internal::AdamInputs;

const VariableCell& CellAt(const AbstractOperation& op, int input) {
  return *cast<VariableCell>(op.input(input).handle());
}

// Whether nothing that the job depends on has failed: an op's result, and the condition of its writes.
Tensor AllClear(Job& job) {
  if (!job.doubts()) return Immediate(true, DType::kBool);
  const Tensor clear = job.Allocate({DType::kBool, {}});
  if (!job.ok()) return {};
  GuardParams params{job.gpu().checks().faults(), {}, Array(clear).as<bool>()};
  std::ranges::copy(job.doubts().slots, params.chosen);
  job.Launch(GuardKernel(), Job::Threads(1), params);
  return job.InDoubt(clear);
}

Tensor NextKey(Job& job, const VariableCell& state) {
  const std::lock_guard lock(state.mutex());
  if (!state.locked_value().defined()) job.Note(internal::NeverAssigned());
  Tensor next = job.Allocate(state.spec());
  if (!job.ok()) return {};
  // The seed stays, and the count goes up by one.
  job.Map(MapParams::kIota, {}, Array(next));
  job.Map(ops::kAdd, {Array(state.locked_value()), Array(next)}, Array(next));
  return job.ok() ? std::exchange(state.locked_value(), std::move(next)) : Tensor();
}

Tensor Assign(Job& job, const AbstractOperation& op) {
  TensorList values;
  for (int i = 0; i < op.num_inputs(); i += 2) values.push_back(CellAt(op, i).Load());
  // A new variable has no value to fall back on.
  const bool waits = job.doubts() && !std::ranges::all_of(values, &Tensor::defined);
  if (waits) job.Note(job.gpu().Wait());
  if (Tensor error = job.doubts().Error(); error.defined()) return error;
  const bool guarded = job.doubts() && !waits;

  Tensor clear = guarded ? AllClear(job) : Immediate(true, DType::kBool);
  for (int i = 0; i < op.num_inputs() && job.ok(); i += 2) {
    const Tensor& value = op.input(i + 1);
    const bool stored = isa<CudaHandle>(value.handle());
    Tensor next = !stored ? job.Clone(Array(value)) : guarded ? job.Allocate(value.spec()) : value;
    if (job.ok() && guarded) job.Map(ops::kWhere, {Array(clear), Array(value), Array(values[i / 2])}, Array(next));
    values[i / 2] = std::move(next);
  }
  for (int i = 0; i < op.num_inputs() && job.ok(); i += 2) CellAt(op, i).Store(std::move(values[i / 2]));
  return clear;
}

// The tensor that is to be the variable's next value, holding its present one.
Tensor WritableValue(Job& job, const Tensor& value) {
  if (!job.ok()) return {};
  const auto* handle = cast<CudaHandle>(value.handle());
  return handle->unique() && handle->writable() ? value : job.Clone(Array(value));
}

void LaunchAdam(Job& job, const AdamSettings& settings, DType dtype, absl::Span<const AdamParams::Entry> entries) {
  for (; !entries.empty(); entries = entries.subspan(std::min<size_t>(entries.size(), AdamParams::kMostEntries))) {
    const absl::Span<const AdamParams::Entry> part = entries.subspan(0, AdamParams::kMostEntries);
    AdamParams params{settings, {}};
    std::ranges::copy(part, params.entries);
    // Each thread takes several, since the blocks that are spare for a small parameter still have to start.
    const int64_t threads = std::ranges::max(part, {}, &AdamParams::Entry::count).count / 8 + 1;
    job.Launch(AdamKernel(dtype), Job::Threads(threads, static_cast<int>(part.size())), params);
  }
}

Tensor AdamUpdate(Job& job, const AbstractOperation& op) {
  const internal::CellLocks locks(op);
  if (!locks.distinct()) job.Note(internal::Invalid("a variable is listed twice"));
  TensorList values(op.num_inputs());
  for (int i = 0; i < op.num_inputs() && job.ok(); ++i) {
    const auto* cell = dyn_cast<VariableCell>(op.input(i).handle());
    if (cell != nullptr && !cell->locked_value().defined()) job.Note(internal::NeverAssigned());
    // The count is written first, so not in place: a later launch may be refused.
    values[i] = cell == nullptr   ? op.input(i)
                : i == In::kSteps ? job.Allocate(cell->spec())
                                  : WritableValue(job, cell->locked_value());
  }
  internal::PooledVector<AdamParams::Entry> entries[kNumDTypes];
  for (int group = In::kFirstGroup; group < op.num_inputs() && job.ok(); group += In::kGroupSize) {
    const auto member = [&](int which) { return job.Dense(Array(values[group + which])).data; };
    entries[static_cast<int>(values[group].dtype())].push_back({values[group].size(), member(In::kParameter),
                                                                member(In::kMean), member(In::kMeanSquare),
                                                                member(In::kGradient)});
  }
  Tensor clear = AllClear(job);
  auto* scales = job.Scratch({DType::kF64, sizeof(AdamScales) / sizeof(double)}).as<AdamScales>();
  if (!job.ok()) return {};

  const AdamSettings settings{.beta1 = op.attr(attr::kBeta1),
                              .beta2 = op.attr(attr::kBeta2),
                              .eps = op.attr(attr::kEps),
                              .weight_decay = op.attr(attr::kWeightDecay),
                              .clear = Array(clear).as<bool>(),
                              .scales = scales};
  job.Launch(AdamCountKernel(), Job::Threads(1),
             {settings, Array(values[In::kLearningRate]), Array(CellAt(op, In::kSteps).locked_value()),
              Array(values[In::kSteps]).as<int64_t>()});
  for (int dtype = 0; dtype < kNumDTypes; ++dtype) LaunchAdam(job, settings, static_cast<DType>(dtype), entries[dtype]);
  for (int i = 0; i < op.num_inputs() && job.ok(); ++i) {
    if (const auto* cell = dyn_cast<VariableCell>(op.input(i).handle())) cell->locked_value() = std::move(values[i]);
  }
  return clear;
}

}  // namespace

Tensor RunStateOp(Job& job, const AbstractOperation& op) {
  switch (op.def().id) {
    case kAssignVariablesId: return Assign(job, op);
    case ops::kNextKeyId: return NextKey(job, CellAt(op, 0));
    case ops::kAdamUpdateId: return AdamUpdate(job, op);
    default: break;
  }
  Tensor value = CellAt(op, 0).Load();
  if (!value.defined()) job.Note(internal::NeverAssigned());
  return value;
}

}  // namespace spool::cuda
