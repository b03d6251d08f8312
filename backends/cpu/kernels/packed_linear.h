// A linear layer whose weight and bias are packed beforehand. Only programs have these ops.
#pragma once

#include <spool/abstract/op_def.h>

namespace spool::internal {

// (weight, optional bias) -> packed. The weight has its outputs along `axis`.
extern const OpDef kPackLinear;
// (x, packed) -> y. Its `mode` is the id of an activation, or 0.
extern const OpDef kPackedLinear;

// The elements of `packed` for y [m, n] and x [m, k], or 0 if packing would gain nothing.
int64_t SizeOfPackedLinear(int64_t m, int64_t n, int64_t k, int64_t panel_columns);

}  // namespace spool::internal
