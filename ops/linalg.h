// Matrix products. The operands must have the same dtype, except that f32 takes f16 or bf16 weights, and gives f32.
#pragma once

#include <spool/abstract/tensor.h>

namespace spool {

// Multiplies [..., m, k] by [..., k, n], giving [..., m, n]. Leading axes broadcast.
// A vector counts as one row on the left, and as one column on the right.
Tensor MatMul(const Tensor& a, const Tensor& b);

// Maps x [..., in] through weight [out, in] and an optional bias [out], giving [..., out]. A weight [in] gives
// [...], and a bias of another shape must broadcast to the result.
Tensor Linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

}  // namespace spool
