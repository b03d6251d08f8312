#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/tensors/future_handle.h>
#include <spool/abstract/wrapper_handle.h>
#include <spool/backends/cpu/cpu_handle.h>
#include <spool/devices/user_memory.h>

namespace spool::internal {
namespace {

// What a borrowed tensor is a view of. Only a view of a CpuHandle can be written over.
class LenderHandle final : public AbstractTensorHandle {
 public:
  static constexpr Kind kKind{"LenderHandle"};

  explicit LenderHandle(std::shared_ptr<const void> owner)
      : AbstractTensorHandle(kKind, {}, {}), owner_(std::move(owner)) {}

  absl::Status CopyToHost(void*) const override { return absl::InternalError("a lender has no elements"); }

 private:
  std::shared_ptr<const void> owner_;
};

bool Within(const Shape& shape, const Dims& strides, size_t count) {
  // A long double holds every i64 exactly, and any sum of their products without overflow.
  long double last = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (strides[axis] < 0 && shape[axis] > 1) return false;
    last += static_cast<long double>(shape[axis] - 1) * strides[axis];
  }
  return last < count;
}

}  // namespace

Tensor BorrowElements(DType dtype, const void* data, std::optional<size_t> count, const Shape& shape,
                      const BorrowOptions& options) {
  PublicCall call("Borrow");
  call.Check(CheckShape(shape));
  if (call.failed()) return call.error();
  if (shape.Product() == 0 && count.value_or(0) == 0)
    return MakeTensor<CpuHandle>(TensorSpec{dtype, shape}, Device::Cpu());
  const Dims strides = options.strides.value_or(DenseStrides(shape));
  if (strides.size() != shape.size()) return call.Refuse("the strides ", strides, " do not fit the shape ", shape);
  if (count.has_value() &&
      (options.strides.has_value() ? !Within(shape, strides, *count) : std::cmp_not_equal(shape.Product(), *count))) {
    return call.Refuse(*count, " elements do not fit the shape ", shape, " with the strides ", strides);
  }
  if (data == nullptr || reinterpret_cast<uintptr_t>(data) % SizeOf(RealDType(dtype)) != 0)
    return call.Refuse("the address is null, or not aligned for ", dtype);
  return MakeTensor<CpuHandle>(TensorSpec{dtype, shape}, Device::Cpu(), MakeTensor<LenderHandle>(options.owner),
                               const_cast<void*>(data), strides);
}

absl::StatusOr<Tensor> OnHost(const char* function, const Tensor& tensor, DType dtype) {
  const Tensor& plain = Awaited(tensor);
  PublicCall call(function, plain);
  if (isa<WrapperHandle>(plain.handle()))
    call.Refuse(plain, " is being transformed, and has no memory of its own; copy it with ToVector");
  if (!isa<CpuHandle>(plain.handle()) && !isa<ImmediateHandle>(plain.handle()))
    call.Refuse(plain, " is on ", plain.device().name(), "; copy it with ToDevice");
  if (plain.dtype() != dtype) call.Refuse(plain, " has no elements of ", dtype, "; convert it with Cast");
  if (call.failed()) return call.error().status();
  return plain;
}

}  // namespace spool::internal
