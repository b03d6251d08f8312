#include <spool/abstract/context.h>
#include <spool/base/message.h>

#include <new>

namespace spool {

absl::StatusOr<Tensor> AbstractContext::FillFromHost(const TensorSpec& spec, Filler fill) {
  SPOOL_RETURN_IF_ERROR(internal::CheckShape(spec.shape));
  const size_t bytes = spec.shape.Product() * SizeOf(spec.dtype);
  const std::unique_ptr<char[]> staged(new (std::nothrow) char[bytes]);
  if (staged == nullptr) return absl::ResourceExhaustedError(internal::Text("out of memory for a copy of ", spec));
  SPOOL_RETURN_IF_ERROR(fill({staged.get(), bytes}));
  return CopyFromHost(spec, staged.get());
}

}  // namespace spool
