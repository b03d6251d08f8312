#include <spool/abstract/strided_handle.h>
#include <spool/abstract/tensors/convert.h>

#include <cstring>

namespace spool {

StridedHandle::StridedHandle(const Kind& kind, const TensorSpec& spec, Device device, void* data, const Dims& strides)
    : AbstractTensorHandle(kind, spec, device),
      data_(data),
      dense_(internal::AreDense(spec.shape, strides)),
      strides_(strides) {}

Dims internal::BroadcastStrides(const Shape& shape, const Dims& own, const Shape& larger) {
  Dims strides = Dims::Filled(larger.size() - own.size(), 0);
  for (int axis = 0; axis < own.size(); ++axis) strides.push_back(shape[axis] == 1 ? 0 : own[axis]);
  return strides;
}

void Number::Store(DType dtype, void* destination) const {
  if (dtype_ == DType::kF64) {
    internal::ConvertElements(DType::kF64, &floating_, dtype, destination, 1);
  } else {
    internal::ConvertElements(DType::kI64, &integer_, dtype, destination, 1);
  }
}

internal::ImmediateHandle::ImmediateHandle(double real, double imaginary)
    : internal::ImmediateHandle(real, DType::kC128) {
  std::memcpy(element_ + sizeof(real), &imaginary, sizeof(imaginary));
}

absl::Status internal::ImmediateHandle::CopyToHost(void* destination) const {
  std::memcpy(destination, element_, SizeOf(dtype()));
  return absl::OkStatus();
}

}  // namespace spool
