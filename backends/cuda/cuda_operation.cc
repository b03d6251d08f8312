#include <spool/abstract/error.h>
#include <spool/backends/cpu/cpu_context.h>
#include <spool/backends/cuda/cuda_handle.h>
#include <spool/backends/cuda/cuda_operation.h>
#include <spool/backends/cuda/state_ops.h>
#include <spool/ops/op_list.h>

#include <algorithm>

namespace spool::internal::cuda {

absl::Status CudaOperation::Execute(absl::Span<Tensor> outputs) {
  if (const Tensor error = AwaitInputs(); error.defined()) return PassOn(error, outputs);
  if (&def() == &ops::kToDevice) return Transfer(*this, outputs);
  const Launcher launcher = FindLauncher(def());
  const bool stateful = def().op_class == OpClass::kState && def().id < ops::kNumBuiltInOps;
  const bool native = launcher != nullptr || def().view != nullptr || stateful || IsFactorisation(def());
  if (!native && def().decomposition != nullptr) return Decompose(outputs);

  PooledVector<TensorSpec> specs(outputs.size());
  SPOOL_RETURN_IF_ERROR(InferOutputs(absl::MakeSpan(specs)));
  if (!native) return Blame(absl::UnimplementedError("the op has no CUDA kernel, and no decomposition"));
  if (const absl::Status here = CheckInputsAreOn(gpu_.device(), *this); !here.ok()) return Blame(here);

  Job job(gpu_);
  if (IsFactorisation(def()) && job.ok()) job.Note(gpu_.Wait());
  for (int i = 0; i < num_inputs(); ++i) {
    const Tensor earlier = job.DependOn(input(i));
    if (!earlier.defined()) continue;
    std::ranges::fill(outputs, earlier);
    return absl::OkStatus();
  }
  if (!job.ok()) return Blame(job.status());
  if (IsFactorisation(def())) return RunOnHost(outputs);

  if (stateful) {
    outputs[0] = RunStateOp(job, *this);
  } else if (launcher != nullptr) {
    RunLauncher(job, launcher, specs, outputs);
  } else {
    outputs[0] = RunView(job, specs[0]);
  }
  if (!job.ok()) return Blame(job.status());
  for (const Tensor& output : outputs) {
    const auto* handle = dyn_cast<CudaHandle>(output.handle());
    if (handle != nullptr && !stateful) handle->set_pending_checks(job.pending_checks());
  }
  return absl::OkStatus();
}

Tensor CudaOperation::RunView(Job& job, const TensorSpec& spec) const {
  const Tensor source = isa<CudaHandle>(input(0).handle()) ? input(0) : job.Clone(Array(input(0)));
  if (!job.ok()) return {};
  const Array array(source);
  if (ViewLayout layout{array.strides}; def().view(*this, spec.shape, layout)) {
    return MakeTensor<CudaHandle>(gpu_, spec, source, array.as<char>() + layout.offset * SizeOf(spec.dtype),
                                  layout.strides);
  }
  Tensor copy = job.Allocate(spec);
  if (job.ok()) job.Copy(array, Array(copy).Reshaped(array.shape));
  return copy;
}

void CudaOperation::RunLauncher(Job& job, Launcher launcher, absl::Span<const TensorSpec> specs,
                                absl::Span<Tensor> outputs) {
  // An output may be where one of the inputs was borrowed from.
  TensorList results;
  for (const TensorSpec& spec : specs) {
    if (!results.emplace_back(TakeExpiringInput(*this, spec)).defined()) results.back() = job.Allocate(spec);
  }
  if (!job.ok()) return;
  if (std::ranges::any_of(results, [](const Tensor& result) { return result.size() > 0; })) {
    launcher(job, Call(*this, results));
  }
  std::ranges::move(results, outputs.begin());
}

absl::Status CudaOperation::RunOnHost(absl::Span<Tensor> outputs) const {
  static auto* const cpu = new CpuContext;
  const OperationPtr op = cpu->CreateOperation();
  op->ResetLike(*this);
  for (int i = 0; i < num_inputs(); ++i) {
    absl::StatusOr<Tensor> copy = cpu->CopyFromDevice(*input(i).handle());
    if (!copy.ok()) return Blame(copy.status());
    op->AddInput(*std::move(copy));
  }
  SPOOL_RETURN_IF_ERROR(op->Execute(outputs));
  for (Tensor& output : outputs) {
    absl::StatusOr<Tensor> copy = cast<DeviceContext>(&context())->CopyFromDevice(*output.handle());
    if (!copy.ok()) return Blame(copy.status());
    output = *std::move(copy);
  }
  return absl::OkStatus();
}

}  // namespace spool::internal::cuda
