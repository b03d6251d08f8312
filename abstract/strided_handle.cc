#include <spool/abstract/convert.h>
#include <spool/abstract/strided_handle.h>

#include <cstring>

namespace spool {

StridedHandle::StridedHandle(const Kind& kind, const TensorSpec& spec, void* data, const Dims& strides)
    : AbstractTensorHandle(kind, spec), data_(data), strides_(strides) {
  if (size() == 0) return;
  int64_t step = 1;
  for (int axis = strides.size() - 1; axis >= 0; --axis) {
    dense_ &= spec.shape[axis] == 1 || strides[axis] == step;
    step *= spec.shape[axis];
  }
}

void Number::Store(DType dtype, void* destination) const {
  if (dtype_ == DType::kF64) {
    internal::ConvertElements(DType::kF64, &floating_, dtype, destination, 1);
  } else {
    internal::ConvertElements(DType::kI64, &integer_, dtype, destination, 1);
  }
}

absl::Status ImmediateHandle::CopyToHost(void* destination) const {
  std::memcpy(destination, element_, SizeOf(dtype()));
  return absl::OkStatus();
}

}  // namespace spool
