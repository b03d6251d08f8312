#include <spool/abstract/context.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/abstract/tensors/future_handle.h>
#include <spool/backends/cpu/cpu_operation.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/kernels/elementwise.h>
#include <spool/backends/cpu/loops/deferred_maps.h>
#include <spool/base/message.h>

namespace spool::internal {
namespace {

template <class T>
using Few = SmallVector<T, 3>;

}  // namespace

absl::Status CpuOperation::Execute(absl::Span<Tensor> outputs) {
  if (IsBuiltInElementwise(def()) && TryAlignedElementwise(outputs)) return absl::OkStatus();
  if (ambient.deferral != nullptr && Defer(*this, outputs)) return absl::OkStatus();
  return HasWaitingCast() ? MultiplyHalves(outputs) : DeviceOperation::Execute(outputs);
}

// Most ops of a small model are arithmetic on dense tensors of one shape and dtype, too small for threads. That
// leaves nothing to infer or to adapt.
bool CpuOperation::TryAlignedElementwise(absl::Span<Tensor> outputs) {
  constexpr int64_t kMaxElements = 8192;
  const int count = num_inputs();
  if (count != def().inputs.least || count > 2 || outputs.size() != 1 || !KeepsDType(def())) return false;
  const auto* first = dyn_cast<CpuHandle>(input(0).handle());
  const auto* last = dyn_cast<CpuHandle>(input(count - 1).handle());
  if (first == nullptr || last == nullptr || !first->dense() || !last->dense()) return false;
  if (first->device() != device_.name() || last->device() != device_.name()) return false;
  if (first->size() > kMaxElements || (first != last && first->spec() != last->spec())) return false;
  const ElementwiseLoop loop = device_.simd().Elementwise(def(), first->dtype());
  if (loop == nullptr) return false;

  Tensor result;
  if (input_arg(0).expiring() && first->writable()) {
    result = input_arg(0).Take();
  } else if (input_arg(count - 1).expiring() && last->writable()) {
    result = input_arg(count - 1).Take();
  } else {
    result = device_.Allocate(first->spec());
  }
  if (!result.defined()) return false;
  const void* const elements[] = {first->data(), last->data()};
  loop(first->size(), ArrayOf(result).data(), elements);
  outputs[0] = std::move(result);
  return true;
}

// Whether the op is a product of two matrices, of which one waits to be cast from f16 or bf16.
bool CpuOperation::HasWaitingCast() const {
  if ((&def() != &ops::kLinear && &def() != &ops::kMatMul) || num_inputs() < 2) return false;
  const auto waits = [](const Tensor& x) {
    return isa<FutureHandle>(x.handle()) && cast<FutureHandle>(x.handle())->Source().defined();
  };
  return (waits(input(0)) || waits(input(1))) && input(0).rank() == 2 && input(1).rank() == 2;
}

absl::Status CpuOperation::MultiplyHalves(absl::Span<Tensor> outputs) {
  TensorSpec spec;
  SPOOL_RETURN_IF_ERROR(CheckSignature(outputs.size()));
  SPOOL_RETURN_IF_ERROR(InferOutputs({&spec, 1}));
  for (int i = 0; i < 2; ++i) {
    const auto* future = dyn_cast<FutureHandle>(input(i).handle());
    if (Tensor half = future != nullptr ? future->Source() : Tensor(); half.defined()) input_arg(i) = std::move(half);
  }
  if (const Tensor error = AwaitInputs(); error.defined()) return PassOn(error, outputs);
  ChooseKernel();
  Tensor result;
  if (const absl::Status status = RunChecked({&spec, 1}, {&result, 1}); !status.ok()) return Blame(status);
  outputs[0] = std::move(result);
  return absl::OkStatus();
}

bool CpuOperation::ChooseKernel() {
  kernel_ = FindCpuKernel(*this);
  return kernel_ != nullptr;
}

Tensor CpuOperation::ViewOf(const TensorSpec& spec, const Tensor& owner, void* data, const Dims& strides) const {
  return MakeTensor<CpuHandle>(spec, device_.name(), owner, data, strides);
}

absl::Status CpuOperation::RunView(const TensorSpec& spec, Tensor& result) {
  result = TryView(input(0), spec);
  if (result.defined()) return absl::OkStatus();
  result = device_.Allocate(spec);
  if (!result.defined()) return OutOfMemory(spec);
  device_.CopyInto(ArrayOf(input(0)), ArrayOf(result));
  return absl::OkStatus();
}

absl::Status CpuOperation::Assign(Tensor& result) {
  result = Immediate(true, DType::kBool);
  for (int i = 0; i < num_inputs(); i += 2) cast<VariableCell>(input(i).handle())->Store(input(i + 1));
  return absl::OkStatus();
}

// These two give an undefined tensor if memory runs out.
Tensor CpuOperation::AdaptInput(int i, const Arrangement& arrangement, const Shape& result) const {
  const DType dtype = kernel_->takes_halves ? input(i).dtype() : Widened(input(i).dtype());
  const auto* immediate = dyn_cast<ImmediateHandle>(input(i).handle());
  Tensor source = immediate != nullptr ? Immediate(immediate->number(), dtype) : input(i);
  if (!kernel_->takes_strides && def().op_class == OpClass::kElementwise) {
    const StridedHandle& array = ArrayOf(source);
    source = ViewOf({array.dtype(), result}, source, array.data(), BroadcastStrides(array, result));
  }
  const StridedHandle& array = ArrayOf(source);
  if (array.dtype() == dtype && arrangement.Accepts(i, array)) return source;
  Tensor copy = device_.Allocate({dtype, array.shape()}, arrangement.StridesOfCopy(i, array));
  if (copy.defined()) device_.CopyInto(array, ArrayOf(copy));
  return copy;
}

Tensor CpuOperation::AllocateResult(int i, const Arrangement& arrangement, const TensorSpec& spec) {
  if (arrangement.IsDense(i)) return device_.Allocate(spec);
  const Dims strides = arrangement.StridesOfResult(i, spec.shape);
  for (int j = 0; j < num_inputs() && def().aliasing == Aliasing::kElementwise; ++j) {
    const auto* spare = dyn_cast<CpuHandle>(input(j).handle());
    if (spare == nullptr || !input_arg(j).expiring() || !spare->alone() || spare->spec() != spec) continue;
    if (LieAlike(spec.shape, spare->strides(), strides)) return input_arg(j).Take();
  }
  return device_.Allocate(spec, strides);
}

// All that can run out of memory comes before the kernel, which may write over a variable's value.
absl::Status CpuOperation::RunKernel(absl::Span<const TensorSpec> specs, absl::Span<Tensor> results) {
  const CpuKernel& kernel = *kernel_;
  Few<const StridedHandle*> in(num_inputs());
  for (int i = 0; i < num_inputs(); ++i) in[i] = &ArrayOf(input(i));
  const Arrangement arrangement(kernel, in, attrs(), specs[0].shape);
  const auto widens = [&](DType dtype) { return IsHalf(dtype) && !kernel.takes_halves; };
  const bool broadcasts = !kernel.takes_strides && def().op_class == OpClass::kElementwise;

  Few<Tensor> temporaries;
  for (int i = 0; i < num_inputs(); ++i) {
    if (arrangement.Accepts(i, *in[i]) && !widens(in[i]->dtype()) && (!broadcasts || in[i]->shape() == specs[0].shape))
      continue;
    const Tensor& copy = temporaries.emplace_back(AdaptInput(i, arrangement, specs[0].shape));
    if (!copy.defined()) return OutOfMemory(in[i]->spec());
    in[i] = &ArrayOf(copy);
  }

  Few<const StridedHandle*> out(specs.size());
  bool any_elements = false;
  for (int i = 0; i < std::ssize(specs); ++i) {
    if (!results[i].defined()) results[i] = AllocateResult(i, arrangement, specs[i]);
    if (!results[i].defined()) return OutOfMemory(specs[i]);
    out[i] = &ArrayOf(results[i]);
    if (widens(specs[i].dtype)) {
      const Tensor& wide = temporaries.emplace_back(device_.Allocate({DType::kF32, specs[i].shape}, out[i]->strides()));
      if (!wide.defined()) return OutOfMemory(specs[i]);
      out[i] = &ArrayOf(wide);
    }
    any_elements |= out[i]->size() > 0;
  }
  if (!any_elements) return absl::OkStatus();

  SPOOL_RETURN_IF_ERROR(CallKernel(kernel, context(), CpuKernelCall(device_, def(), attrs(), in, out)));
  for (size_t i = 0; i < specs.size(); ++i) {
    if (out[i] != results[i].handle()) device_.CopyInto(*out[i], ArrayOf(results[i]));
  }
  return absl::OkStatus();
}

}  // namespace spool::internal
