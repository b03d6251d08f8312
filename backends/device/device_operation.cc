#include <spool/abstract/error.h>
#include <spool/abstract/execution/deferral.h>
#include <spool/abstract/state/transaction.h>
#include <spool/abstract/tensors/future_handle.h>
#include <spool/abstract/tensors/handle_map.h>
#include <spool/backends/device/device_context.h>
#include <spool/backends/device/device_operation.h>
#include <spool/backends/device/stored_handle.h>
#include <spool/base/message.h>
#include <spool/ops/array/colocate.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/op_list.h>

namespace spool::internal {
namespace {

Tensor CastWhereItLies(const FutureHandle& future, const FutureHandle::Recipe& recipe) {
  AbstractContext* const current = CurrentContext().FindDevice(future.device());
  const ContextScope there(current != nullptr ? *current : *DefaultContext().FindDevice(future.device()));
  const Deferral::Suspension now;
  return CastWithHints(recipe.inputs[0], future.dtype(), {});
}

}  // namespace

absl::Status DeviceOperation::Execute(absl::Span<Tensor> outputs) {
  const bool casts = &def() == &ops::kCast && CheckSignature(outputs.size()).ok();
  return casts ? ExecuteCast(outputs[0]) : ExecuteNow(outputs);
}

absl::Status DeviceOperation::ExecuteCast(Tensor& output) {
  const DType dtype = attr(attr::kDType);
  const Tensor& x = input(0);
  const CastHints& hints = ambient.cast_hints;
  const auto* future = dyn_cast<FutureHandle>(x.handle());
  Tensor known = future != nullptr ? future->Source() : hints.earlier != nullptr ? hints.earlier->Find(x) : Tensor();
  if (known.defined() && known.dtype() == dtype && known.device() == context().DefaultDevice()) {
    output = std::move(known);
    return absl::OkStatus();
  }
  // This context may be gone by the time that the cast is needed.
  const auto can_wait = [&] {
    const AbstractContext* const lasting = DefaultContext().FindDevice(x.device());
    return lasting == &context() || (lasting != nullptr && x.device() == context().DefaultDevice() && UsesHostMemory());
  };
  if (hints.may_wait && IsHalf(x.dtype()) && dtype == DType::kF32 && isa<StoredHandle>(x.handle()) && can_wait()) {
    output =
        MakeTensor<FutureHandle>(TensorSpec{dtype, x.shape()}, x.device(), FutureHandle::Recipe{CastWhereItLies, {x}});
    return absl::OkStatus();
  }
  const Tensor key = hints.earlier != nullptr ? x : Tensor();
  SPOOL_RETURN_IF_ERROR(ExecuteNow({&output, 1}));
  if (key.defined() && !CarriesError(output)) hints.earlier->Add(key, output);
  return absl::OkStatus();
}

absl::Status DeviceOperation::ExecuteNow(absl::Span<Tensor> outputs) {
  if (const Tensor error = AwaitInputs(); error.defined()) return PassOn(error, outputs);
  if (&def() == &ops::kToDevice) return Transfer(outputs);
  const bool native =
      &def() == &ops::kReadVariable || &def() == &ops::kAssignVariables || def().view != nullptr || ChooseKernel();
  if (!native && def().decomposition != nullptr) return DecomposeTakingInputs(outputs);

  // An output may be where one of the inputs was borrowed from, so the results are kept apart until the end.
  SmallVector<TensorSpec, 3> specs(outputs.size());
  SmallVector<Tensor, 3> results(outputs.size());
  SPOOL_RETURN_IF_ERROR(InferOutputs(absl::MakeSpan(specs)));
  if (!native) {
    return Blame(absl::UnimplementedError(
        Text("the op has no kernel for ", context().DefaultDevice().name(), ", and no decomposition")));
  }
  if (const absl::Status status = RunChecked(specs, absl::MakeSpan(results)); !status.ok()) return Blame(status);
  std::ranges::move(results, outputs.begin());
  return absl::OkStatus();
}

absl::Status DeviceOperation::RunChecked(absl::Span<const TensorSpec> specs, absl::Span<Tensor> results) {
  SPOOL_RETURN_IF_ERROR(CheckInputsAreHere());
  if (def().view != nullptr) return RunView(specs[0], results[0]);
  if (&def() == &ops::kReadVariable) {
    results[0] = cast<VariableCell>(input(0).handle())->Load();
    return results[0].defined() ? absl::OkStatus() : NeverAssigned();
  }
  if (&def() == &ops::kAssignVariables) {
    const WriteLock lock(*this);
    return Assign(results[0]);
  }

  if (def().aliasing == Aliasing::kUpdate) {
    if (const Tensor error = ReuseUpdatedInputs(specs, results); error.defined()) return PassOn(error, results);
  } else if (def().aliasing == Aliasing::kElementwise) {
    for (int i = 0; i < num_inputs() && !results.back().defined(); ++i) {
      if (input_arg(i).owned() && IsSpare(input(i), specs.back())) results.back() = input_arg(i).Take();
    }
  }
  return RunKernel(specs, results);
}

absl::Status DeviceOperation::CheckInputsAreHere() const {
  const Device here = cast<DeviceContext>(&context())->device();
  for (int i = 0; i < num_inputs(); ++i) {
    const AbstractTensorHandle* handle = input(i).handle();
    const bool stored = isa<StridedHandle>(handle);
    if (!stored) SPOOL_RETURN_IF_ERROR(CheckIsPlain(*this, input(i)));
    const bool readable = handle->device() == here ? stored || isa<VariableCell>(handle) : isa<ImmediateHandle>(handle);
    if (!readable) return IsElsewhere(input(i), here);
  }
  return absl::OkStatus();
}

// Gives the error, or an undefined tensor.
Tensor DeviceOperation::ReuseUpdatedInputs(absl::Span<const TensorSpec> specs, absl::Span<Tensor> results) {
  Transaction* const transaction = ambient.transaction;
  const bool borrows = transaction != nullptr && (transaction->in_last_op() || def().undo != nullptr);
  for (int i = 0; i < std::min<int64_t>(num_inputs(), std::ssize(results)); ++i) {
    const auto* stored = dyn_cast<StoredHandle>(input(i).handle());
    if (stored == nullptr || !input_arg(i).owned() || stored->spec() != specs[i]) continue;
    if (!stored->unique() || !stored->writable()) {
      if (!borrows || !Borrow(*transaction, *stored)) continue;
      if (!transaction->in_last_op()) {
        if (Tensor error = Journal(*transaction); error.defined()) return error;
      }
    }
    results[i] = input_arg(i).Take();
  }
  return {};
}

// Keeps what this op is about to write over. Gives the error, or an undefined tensor.
Tensor DeviceOperation::Journal(Transaction& transaction) const {
  const ContextScope here(context());
  const OriginScope named(origin());
  Tensor saved = def().undo->save(*this);
  if (CarriesError(saved)) return saved;

  // New handles have no pending checks, which would keep the restoring op from running just when it is needed.
  const auto view = [&](const Tensor& tensor, const Tensor& owner) {
    const auto* stored = dyn_cast<StoredHandle>(tensor.handle());
    return stored != nullptr ? ViewOf(stored->spec(), owner, stored->data(), stored->strides()) : tensor;
  };
  OperationPtr restore = context().CreateOperation();
  restore->Reset(*def().undo->restore);
  restore->SetAttrs(attrs());
  // The variable keeps this memory alive. Without an owner, the view can be written over.
  restore->AddInput(view(input(0), Tensor()));
  for (int i = 1; i + 1 < num_inputs(); ++i) restore->AddInput(view(input(i), input(i)));
  restore->AddInput(view(saved, saved));
  transaction.Journal(std::move(restore), std::move(saved));
  return {};
}

Tensor DeviceOperation::TryView(const Tensor& source, const TensorSpec& spec) const {
  const StridedHandle& array = ArrayOf(source);
  ViewLayout layout{array.strides()};
  if (!def().view(*this, spec.shape, layout)) return {};
  return ViewOf(spec, source, static_cast<char*>(array.data()) + layout.offset * SizeOf(spec.dtype), layout.strides);
}

absl::Status DeviceOperation::Transfer(absl::Span<Tensor> outputs) const {
  TensorSpec spec;
  SPOOL_RETURN_IF_ERROR(CheckSignature(outputs.size()));
  SPOOL_RETURN_IF_ERROR(InferOutputs({&spec, 1}));
  SPOOL_RETURN_IF_ERROR(CheckInputsArePlain(*this));
  const Device destination = attr(attr::kDevice);
  AbstractContext* there = context().FindDevice(destination);
  if (there == nullptr) there = DefaultContext().FindDevice(destination);
  if (!isa<DeviceContext>(there)) return Blame(NoSuchDevice(destination));
  if (input(0).device() == destination) {
    outputs[0] = input(0);
  } else if (absl::Status earlier = input(0).status(); !earlier.ok()) {
    outputs[0] = MakeTensor<ErrorHandle>(std::move(earlier), /*seen=*/false);
  } else {
    absl::StatusOr<Tensor> copy = cast<DeviceContext>(there)->CopyFromDevice(*input(0).handle());
    if (!copy.ok()) return Blame(copy.status());
    outputs[0] = *std::move(copy);
  }
  return absl::OkStatus();
}

}  // namespace spool::internal
