#include <spool/abstract/context.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/backends/cpu/cpu_operation.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/kernels/elementwise.h>
#include <spool/backends/cpu/state_ops.h>
#include <spool/base/message.h>

namespace spool::internal {
namespace {

template <class T>
using Few = SmallVector<T, 3>;

}  // namespace

absl::Status CpuOperation::Execute(absl::Span<Tensor> outputs) {
  if (IsBuiltInElementwise(def()) && TryAlignedElementwise(outputs)) return absl::OkStatus();
  return ExecuteAny(outputs);
}

// Most ops of a small model are arithmetic on dense tensors of one shape and dtype, too small for threads. That
// leaves nothing to infer or to adapt.
bool CpuOperation::TryAlignedElementwise(absl::Span<Tensor> outputs) {
  constexpr int64_t kMaxElements = 8192;
  const int count = num_inputs();
  if (count != def().inputs.least || outputs.size() != 1 || !KeepsDType(def())) return false;
  const auto* first = dyn_cast<CpuHandle>(input(0).handle());
  const auto* last = dyn_cast<CpuHandle>(input(count - 1).handle());
  if (first == nullptr || last == nullptr || !first->dense() || !last->dense()) return false;
  if (first->device() != device_.name() || last->device() != device_.name()) return false;
  if (first->size() > kMaxElements || (first != last && first->spec() != last->spec())) return false;
  const ElementwiseLoop loop = device_.simd().Elementwise(def(), first->dtype());
  if (loop == nullptr) return false;

  Tensor result = input_arg(0).expiring() && first->writable()          ? input_arg(0).Take()
                  : input_arg(count - 1).expiring() && last->writable() ? input_arg(count - 1).Take()
                                                                        : device_.Allocate(first->spec());
  if (!result.defined()) return false;
  const void* const elements[] = {first->data(), last->data()};
  loop(first->size(), ArrayOf(result).data(), elements);
  outputs[0] = std::move(result);
  return true;
}

absl::Status CpuOperation::ExecuteAny(absl::Span<Tensor> outputs) {
  if (const Tensor error = AwaitInputs(); error.defined()) return PassOn(error, outputs);
  if (&def() == &ops::kToDevice) return Transfer(*this, outputs);
  const CpuKernel* kernel = FindCpuKernel(def());
  const bool stateful = def().op_class == OpClass::kState && HasStateKernel(*this);
  const bool native = kernel != nullptr || def().view != nullptr || stateful;
  if (!native && def().decomposition != nullptr) return Decompose(outputs);

  Few<TensorSpec> specs;
  while (specs.size() < outputs.size()) specs.emplace_back();
  SPOOL_RETURN_IF_ERROR(InferOutputs(absl::MakeSpan(specs)));
  absl::Status status =
      native ? CheckInputsAreOn(device_.name(), *this) : absl::UnimplementedError("the op has no CPU kernel");
  if (status.ok()) {
    status = stateful            ? RunStateOp(device_, *this, outputs[0])
             : kernel != nullptr ? RunKernel(*kernel, specs, outputs)
                                 : RunView(specs[0], outputs[0]);
  }
  return status.ok() ? status : Blame(status);
}

absl::Status CpuOperation::RunView(const TensorSpec& spec, Tensor& output) const {
  const StridedHandle& array = ArrayOf(input(0));
  if (ViewLayout layout{array.strides()}; def().view(*this, spec.shape, layout)) {
    void* data = static_cast<char*>(array.data()) + layout.offset * SizeOf(spec.dtype);
    output = MakeTensor<CpuHandle>(spec, device_.name(), input(0), data, layout.strides);
    return absl::OkStatus();
  }
  Tensor copy = device_.Allocate(spec);
  if (!copy.defined()) return OutOfMemory(spec);
  device_.CopyInto(array, ArrayOf(copy));
  output = std::move(copy);
  return absl::OkStatus();
}

// Gives an undefined tensor if memory runs out.
Tensor CpuOperation::AdaptInput(const CpuKernel& kernel, const Tensor& input, const Shape& result) const {
  const DType dtype = kernel.takes_halves ? input.dtype() : Widened(input.dtype());
  const auto* immediate = dyn_cast<ImmediateHandle>(input.handle());
  Tensor source = immediate != nullptr ? Immediate(immediate->number(), dtype) : input;
  if (!kernel.takes_strides && def().op_class == OpClass::kElementwise) {
    const StridedHandle& array = ArrayOf(source);
    source = MakeTensor<CpuHandle>(TensorSpec{array.dtype(), result}, device_.name(), source, array.data(),
                                   BroadcastStrides(array, result));
  }
  return source.dtype() == dtype ? device_.Dense(source) : device_.Copy(ArrayOf(source), dtype);
}

absl::Status CpuOperation::RunKernel(const CpuKernel& kernel, absl::Span<const TensorSpec> specs,
                                     absl::Span<Tensor> outputs) {
  Few<Tensor> adapted;
  Few<const StridedHandle*> in;
  for (int i = 0; i < num_inputs(); ++i) {
    const StridedHandle* array = &ArrayOf(input(i));
    const bool laid_out =
        kernel.takes_strides ||
        (array->dense() && (def().op_class != OpClass::kElementwise || array->shape() == specs[0].shape));
    if (!laid_out || (IsHalf(array->dtype()) && !kernel.takes_halves)) {
      const Tensor& copy = adapted.emplace_back(AdaptInput(kernel, input(i), specs[0].shape));
      if (!copy.defined()) return OutOfMemory(array->spec());
      array = &ArrayOf(copy);
    }
    in.emplace_back(array);
  }

  Few<Tensor> results;
  Few<const StridedHandle*> out;
  bool any_elements = false;
  for (const TensorSpec& spec : specs) {
    const bool widen = IsHalf(spec.dtype) && !kernel.takes_halves;
    Tensor& result = results.emplace_back(widen ? Tensor() : TakeExpiringInput(*this, spec));
    if (!result.defined()) result = device_.Allocate(widen ? TensorSpec{DType::kF32, spec.shape} : spec);
    if (!result.defined()) return OutOfMemory(spec);
    out.emplace_back(&ArrayOf(result));
    any_elements |= result.size() > 0;
  }

  if (any_elements) {
    SPOOL_RETURN_IF_ERROR(CallKernel(kernel, context(), CpuKernelCall(device_, def(), attrs(), in, out)));
  }
  for (size_t i = 0; i < specs.size(); ++i) {
    outputs[i] = results[i].dtype() == specs[i].dtype ? std::move(results[i]) : device_.Copy(*out[i], specs[i].dtype);
    if (!outputs[i].defined()) return OutOfMemory(specs[i]);
  }
  return absl::OkStatus();
}

}  // namespace spool::internal
