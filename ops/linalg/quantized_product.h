// The op behind QuantizedLinear. It is outside the built-in tables, so that only programs that use it link it.
#pragma once

#include <spool/abstract/operation.h>

#include <bit>

namespace spool {

namespace ops {
// (f32 x [rows, in], codes [out, in], scales) -> [rows, out]. If `transposed`, from [rows, out] to [rows, in].
extern const OpDef kQuantizedProduct;
}  // namespace ops

namespace internal {

// These two are defined in backends/cpu/ and gradients/.
extern const CpuKernel kQuantizedProductKernel;
extern const GradientRule kQuantizedProductRule;

// The least power of two with which that many groups cover the columns.
inline int64_t GroupSize(int64_t columns, int64_t groups) {
  return groups > 0 ? static_cast<int64_t>(std::bit_ceil<uint64_t>((columns + groups - 1) / groups)) : 1;
}

// From [..., columns] to [..., groups, size], with zeros after the last column.
Tensor InGroups(const Tensor& x, int64_t groups);

}  // namespace internal
}  // namespace spool
