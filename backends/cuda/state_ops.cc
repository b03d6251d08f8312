#include <spool/abstract/state/variable_cell.h>
#include <spool/backends/cuda/cuda_handle.h>
#include <spool/backends/cuda/kernels/elementwise.h>
#include <spool/backends/cuda/state_ops.h>
#include <spool/backends/device/in_place_update.h>
#include <spool/ops/attributes.h>
#include <spool/ops/network/update.h>
#include <spool/ops/op_list.h>

#include <algorithm>

namespace spool::internal::cuda {
namespace {

using In = AdamInputs;

const VariableCell& CellAt(const AbstractOperation& op, int input) {
  return *cast<VariableCell>(op.input(input).handle());
}

// Whether nothing that the job depends on has failed: an op's result, and the condition of its writes.
Tensor AllClear(Job& job) {
  if (!job.pending_checks()) return Immediate(true, DType::kBool);
  const Tensor clear = job.Allocate({DType::kBool, {}});
  if (!job.ok()) return {};
  GuardParams params{job.gpu().checks().faults(), {}, Array(clear).as<bool>()};
  std::ranges::copy(job.pending_checks().slots, params.chosen);
  job.Launch(GuardKernel(), Job::Threads(1), params);
  return job.WithPendingChecks(clear);
}

Tensor NextKey(Job& job, const VariableCell& state) {
  const std::lock_guard lock(state.mutex());
  if (!state.locked_value().defined()) job.Note(NeverAssigned());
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
  const bool waits = job.pending_checks() && !std::ranges::all_of(values, &Tensor::defined);
  if (waits) job.Note(job.gpu().Wait());
  if (Tensor error = job.pending_checks().Error(); error.defined()) return error;
  const bool guarded = job.pending_checks() && !waits;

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

void LaunchAdam(Job& job, AdamParams params, DType dtype, absl::Span<const AdamParams::Entry> entries) {
  for (; !entries.empty(); entries.remove_prefix(params.count)) {
    const absl::Span<const AdamParams::Entry> part = entries.subspan(0, AdamParams::kMaxEntries);
    params.count = static_cast<int>(part.size());
    std::ranges::copy(part, params.entries);
    job.Launch(AdamCoefficientsKernel(), Job::Threads(params.count), params);
    // Each thread takes several, since the blocks that are spare for a small parameter still have to start.
    const int64_t threads = std::ranges::max(part, {}, &AdamParams::Entry::count).count / 8 + 1;
    job.Launch(AdamKernel(dtype), Job::Threads(threads, params.count), params);
  }
}

Tensor AdamUpdate(Job& job, const AbstractOperation& op) {
  InPlaceUpdate update(op);
  job.Note(update.Prepare([&](const Tensor& value) { return job.Clone(Array(value)); }));
  const TensorList& values = update.values();
  PooledVector<AdamParams::Entry> entries[kNumDTypes];
  for (int group = In::kFirstGroup; group < op.num_inputs() && job.ok(); group += In::kGroupSize) {
    const auto member = [&](int which) { return job.Dense(Array(values[group + which])); };
    entries[static_cast<int>(values[group].dtype())].push_back(
        {values[group].size(), member(In::kParameter).data, member(In::kMean).data, member(In::kMeanSquare).data,
         member(In::kSteps).as<int64_t>(), member(In::kGradient).data, member(In::kSettings).as<double>()});
  }
  Tensor clear = AllClear(job);
  const Array coefficients = job.Scratch({DType::kU8, {AdamParams::kMaxEntries, sizeof(AdamCoefficients)}});
  if (!job.ok()) return {};

  const AdamParams params{.shared = {op.attr(attr::kBeta1), op.attr(attr::kBeta2), op.attr(attr::kEps)},
                          .decoupled = op.attr(attr::kDecoupled),
                          .learning_rate = Array(values[In::kLearningRate]),
                          .proceed = Array(values[In::kProceed]),
                          .clear = Array(clear).as<bool>(),
                          .count = 0,
                          .coefficients = coefficients.as<AdamCoefficients>(),
                          .entries = {}};
  for (int dtype = 0; dtype < kNumDTypes; ++dtype) LaunchAdam(job, params, static_cast<DType>(dtype), entries[dtype]);
  if (job.ok()) update.Commit();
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
  if (!value.defined()) job.Note(NeverAssigned());
  return value;
}

}  // namespace spool::internal::cuda
