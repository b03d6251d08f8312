#include <spool/abstract/error.h>
#include <spool/abstract/state/capture_log.h>
#include <spool/abstract/tensor.h>
#include <spool/abstract/tensors/convert.h>
#include <spool/base/message.h>

#include <complex>
#include <new>

namespace spool {
namespace {

using internal::Prefixed;

absl::Status NoRoom(const char* function, const Tensor& tensor) {
  return ReportError(absl::ResourceExhaustedError(internal::Text(function, ": out of memory for a copy of ", tensor)));
}

absl::Status ReadConverted(const AbstractTensorHandle& handle, DType as, void* destination) {
  if (as == handle.dtype()) return handle.CopyToHost(destination);
  internal::PooledVector<char> staged(handle.size() * SizeOf(handle.dtype()));
  SPOOL_RETURN_IF_ERROR(handle.CopyToHost(staged.data()));
  internal::ConvertElements(handle.dtype(), staged.data(), as, destination, handle.size());
  return absl::OkStatus();
}

}  // namespace

absl::Status internal::RaggedError(const Tensor& tensor) {
  return Invalid("the parts of ", tensor, " on ", tensor.device().name(), " differ in size; Unpack it");
}

Tensor AbstractTensorHandle::Alias(const Tensor&) const { return {}; }

const TensorSpec& Tensor::NoSpec() {
  static const TensorSpec spec;
  return spec;
}

absl::Status Tensor::status() const {
  return handle_ != nullptr ? handle_->status() : absl::FailedPreconditionError("the tensor is undefined");
}

absl::Status Tensor::Read(const char* function, DType as, void* destination, int64_t count) const {
  if (!defined()) return ReportError(Prefixed(function, status()));
  SPOOL_RETURN_IF_ERROR(status());
  if (internal::IsRagged(*this)) return ReportError(Prefixed(function, internal::RaggedError(*this)));
  if (count != size()) {
    return ReportError(internal::Invalid(function, ": ", *this, " has ", size(), " elements, not ", count));
  }
  if (IsComplex(dtype()) && !IsComplex(as)) {
    return ReportError(internal::Invalid(function, ": cannot read ", *this, " as ", as,
                                         "; read it as std::complex, or take RealPart or Abs"));
  }
  if (internal::ambient.capture_log != nullptr) internal::ambient.capture_log->NoteRead(*this);
  absl::Status copied;
  try {
    copied = ReadConverted(*handle_, as, destination);
  } catch (const std::bad_alloc&) {
    return NoRoom(function, *this);
  }
  return copied.ok() ? copied : ReportError(Prefixed(function, copied));
}

template <class T>
absl::StatusOr<std::vector<T>> Tensor::ToVector() const {
  // std::vector<bool> packs its elements into bits.
  std::vector<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>> values;
  try {
    values.resize(std::max<int64_t>(size(), 0));
  } catch (const std::bad_alloc&) {
    return NoRoom("ToVector", *this);
  }
  SPOOL_RETURN_IF_ERROR(Read("ToVector", DTypeOf<T>(), values.data(), size()));
  if constexpr (std::is_same_v<T, bool>) {
    return std::vector<bool>(values.begin(), values.end());
  } else {
    return values;
  }
}

#define SPOOL_INSTANCE(Name, Type, ...) template absl::StatusOr<std::vector<Type>> Tensor::ToVector() const;
SPOOL_REAL_DTYPES(SPOOL_INSTANCE)
SPOOL_INSTANCE(C64, std::complex<float>, )
SPOOL_INSTANCE(C128, std::complex<double>, )
#undef SPOOL_INSTANCE

}  // namespace spool
