// DLPack: CPU tensors to and from other libraries, with no copy.
#pragma once

#include <spool/abstract/tensor.h>

// From <dlpack/dlpack.h>.
struct DLManagedTensor;

namespace spool {

// The caller must call its deleter once, and must not write to its elements.
absl::StatusOr<DLManagedTensor*> ToDLPack(const Tensor& tensor);

// Takes `managed` over, even on failure, and calls its deleter when no tensor uses its memory. As with Borrow, that
// memory must not change until then.
Tensor FromDLPack(DLManagedTensor* managed);

}  // namespace spool
