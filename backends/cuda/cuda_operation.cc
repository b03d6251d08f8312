#include <spool/abstract/error.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/backends/cpu/cpu_context.h>
#include <spool/backends/cuda/cuda_handle.h>
#include <spool/backends/cuda/cuda_operation.h>
#include <spool/backends/cuda/launchers/factorisations.h>
#include <spool/base/message.h>
#include <spool/ops/fft/fft_op.h>

#include <algorithm>

namespace spool::internal::cuda {

bool CudaOperation::ChooseKernel() {
  launcher_ = &def() == &ops::kFft ? FindFftLauncher(gpu_, *this) : FindLauncher(*this);
  return launcher_ != nullptr || IsFactorisation(def());
}

Tensor CudaOperation::ViewOf(const TensorSpec& spec, const Tensor& owner, void* data, const Dims& strides) const {
  return MakeTensor<CudaHandle>(gpu_, spec, owner, data, strides);
}

Tensor CudaOperation::NewResult(Job& job, const TensorSpec& spec) {
  if (launcher_->lay_out == nullptr) return job.Allocate(spec);
  const Dims strides = launcher_->lay_out(job, *this, spec);
  for (int i = 0; i < num_inputs() && def().aliasing == Aliasing::kElementwise; ++i) {
    if (input_arg(i).owned() && Job::IsSpare(input(i), spec, strides)) return input_arg(i).Take();
  }
  return job.Allocate(spec, strides);
}

absl::Status CudaOperation::RunKernel(absl::Span<const TensorSpec> specs, absl::Span<Tensor> results) {
  Job job(gpu_);
  if (launcher_ == nullptr && job.ok()) job.Note(gpu_.Wait());
  if (const Tensor earlier = job.DependOn(*this); earlier.defined()) return PassOn(earlier, results);
  SPOOL_RETURN_IF_ERROR(job.status());
  if (launcher_ == nullptr) return TryFactorise(job, *this, results) || !job.ok() ? job.status() : RunOnHost(results);

  for (size_t i = 0; i < specs.size(); ++i) {
    if (!results[i].defined()) results[i] = NewResult(job, specs[i]);
  }
  SPOOL_RETURN_IF_ERROR(job.status());
  if (std::ranges::any_of(results, [](const Tensor& result) { return result.size() > 0; }))
    launcher_->launch(job, Call(*this, results));
  for (Tensor& result : results) {
    // A result in the memory of a variable gets a handle of its own: what a variable holds has no pending checks.
    if (result.handle()->unique()) {
      cast<CudaHandle>(result.handle())->set_pending_checks(job.pending_checks());
    } else {
      result = job.WithPendingChecks(result);
    }
  }
  return job.status();
}

absl::Status CudaOperation::RunView(const TensorSpec& spec, Tensor& result) {
  Job job(gpu_);
  if (const Tensor earlier = job.DependOn(*this); earlier.defined()) return PassOn(earlier, {&result, 1});
  const Tensor source = isa<CudaHandle>(input(0).handle()) ? input(0) : job.Clone(Array(input(0)));
  SPOOL_RETURN_IF_ERROR(job.status());
  result = TryView(source, spec);
  if (!result.defined()) {
    result = job.Allocate(spec);
    SPOOL_RETURN_IF_ERROR(job.status());
    job.Copy(Array(source), Array(result).AsReal().Reshaped(source.shape()));
  }
  cast<CudaHandle>(result.handle())->set_pending_checks(job.pending_checks());
  return job.status();
}

// Some of the variables may have been written in place already, so a lack of memory or a refused launch must not stop
// the others. Waiting needs neither.
absl::Status CudaOperation::Assign(Tensor& result) {
  return TryAssign(/*wait=*/false, result).ok() ? absl::OkStatus() : TryAssign(/*wait=*/true, result);
}

// A write happens only if no check that the values depend on has failed. Unless the host waits to learn that, the GPU
// chooses between each old value and the new one.
absl::Status CudaOperation::TryAssign(bool wait, Tensor& result) const {
  const auto cell = [&](int i) { return cast<VariableCell>(input(i).handle()); };
  TensorList values;
  for (int i = 0; i < num_inputs(); i += 2) values.push_back(cell(i)->Load());

  Job job(gpu_);
  if (const Tensor earlier = job.DependOn(*this); earlier.defined()) return PassOn(earlier, {&result, 1});
  // A new variable has no value to fall back on.
  const bool guarded = job.pending_checks() && !wait && std::ranges::all_of(values, &Tensor::defined);
  if (job.pending_checks() && !guarded) job.Note(gpu_.Wait());
  if (const Tensor late = job.pending_checks().Error(); late.defined()) return PassOn(late, {&result, 1});

  result = guarded ? job.AllClear() : Immediate(true, DType::kBool);
  PooledVector<MoveParams::Entry> moves;
  // The old values must last until the moves are queued.
  const TensorList before = values;
  for (int i = 0; i < num_inputs() && job.ok(); i += 2) {
    const Array value(input(i + 1));
    Tensor& kept = values[i / 2];
    const bool in_place =
        isa<CudaHandle>(kept.handle()) && value.data == Array(kept).data && value.strides == Array(kept).strides;
    if (in_place) continue;
    if (guarded) {
      Tensor chosen = job.Allocate(kept.spec());
      if (job.ok() && value.dense() && Array(kept).dense()) {
        moves.push_back({value.data, Array(chosen).data, value.bytes(), Array(kept).data});
      } else if (job.ok()) {
        job.Map(ops::kWhere, {Array(result), value, Array(kept)}, Array(chosen));
      }
      kept = std::move(chosen);
    } else {
      kept = value.number.has_value() ? job.Clone(value) : input(i + 1);
    }
  }
  if (job.ok() && guarded) job.MoveAll(moves, Array(result).as<bool>());
  for (int i = 0; i < num_inputs() && job.ok(); i += 2) cell(i)->Store(std::move(values[i / 2]));
  return job.status();
}

absl::Status CudaOperation::RunOnHost(absl::Span<Tensor> results) const {
  static auto* const cpu = new CpuContext;
  const OperationPtr op = cpu->CreateOperation();
  op->ResetLike(*this);
  for (int i = 0; i < num_inputs(); ++i) {
    absl::StatusOr<Tensor> copy = cpu->CopyFromDevice(*input(i).handle());
    SPOOL_RETURN_IF_ERROR(copy.status());
    op->AddInput(*std::move(copy));
  }
  // This error names the op already.
  if (absl::Status status = op->Execute(results); !status.ok()) return PassOn(ErrorTensor(std::move(status)), results);
  for (Tensor& result : results) {
    absl::StatusOr<Tensor> copy = cast<DeviceContext>(&context())->CopyFromDevice(*result.handle());
    SPOOL_RETURN_IF_ERROR(copy.status());
    result = *std::move(copy);
  }
  return absl::OkStatus();
}

}  // namespace spool::internal::cuda
