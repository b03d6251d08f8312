#include <spool/abstract/context.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/backends/cpu/cpu_operation.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/kernels/elementwise.h>
#include <spool/base/message.h>

namespace spool::internal {
namespace {

template <class T>
using Few = SmallVector<T, 3>;

}  // namespace

absl::Status CpuOperation::Execute(absl::Span<Tensor> outputs) {
  if (IsBuiltInElementwise(def()) && TryAlignedElementwise(outputs)) return absl::OkStatus();
  return DeviceOperation::Execute(outputs);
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

// Gives an undefined tensor if memory runs out.
Tensor CpuOperation::AdaptInput(const Tensor& input, const Shape& result) const {
  const DType dtype = kernel_->takes_halves ? input.dtype() : Widened(input.dtype());
  const auto* immediate = dyn_cast<ImmediateHandle>(input.handle());
  Tensor source = immediate != nullptr ? Immediate(immediate->number(), dtype) : input;
  if (!kernel_->takes_strides && def().op_class == OpClass::kElementwise) {
    const StridedHandle& array = ArrayOf(source);
    source = ViewOf({array.dtype(), result}, source, array.data(), BroadcastStrides(array, result));
  }
  return source.dtype() == dtype ? device_.Dense(source) : device_.Copy(ArrayOf(source), dtype);
}

// All that can run out of memory comes before the kernel, which may write over a variable's value.
absl::Status CpuOperation::RunKernel(absl::Span<const TensorSpec> specs, absl::Span<Tensor> results) {
  const CpuKernel& kernel = *kernel_;
  Few<Tensor> temporaries;
  Few<const StridedHandle*> in(num_inputs());
  for (int i = 0; i < num_inputs(); ++i) {
    const StridedHandle* array = &ArrayOf(input(i));
    const bool laid_out =
        kernel.takes_strides ||
        (array->dense() && (def().op_class != OpClass::kElementwise || array->shape() == specs[0].shape));
    if (!laid_out || (IsHalf(array->dtype()) && !kernel.takes_halves)) {
      const Tensor& copy = temporaries.emplace_back(AdaptInput(input(i), specs[0].shape));
      if (!copy.defined()) return OutOfMemory(array->spec());
      array = &ArrayOf(copy);
    }
    in[i] = array;
  }

  Few<const StridedHandle*> out(specs.size());
  bool any_elements = false;
  for (size_t i = 0; i < specs.size(); ++i) {
    if (!results[i].defined()) results[i] = device_.Allocate(specs[i]);
    const bool widen = IsHalf(specs[i].dtype) && !kernel.takes_halves;
    if (widen) temporaries.emplace_back(device_.Allocate({DType::kF32, specs[i].shape}));
    const Tensor& written = widen ? temporaries[temporaries.size() - 1] : results[i];
    if (!results[i].defined() || !written.defined()) return OutOfMemory(specs[i]);
    out[i] = &ArrayOf(written);
    any_elements |= written.size() > 0;
  }
  if (!any_elements) return absl::OkStatus();

  SPOOL_RETURN_IF_ERROR(CallKernel(kernel, context(), CpuKernelCall(device_, def(), attrs(), in, out)));
  for (size_t i = 0; i < specs.size(); ++i) {
    if (out[i] != results[i].handle()) device_.CopyInto(*out[i], ArrayOf(results[i]));
  }
  return absl::OkStatus();
}

}  // namespace spool::internal
