// Matrices of 8-bit weights. Each row is cut into groups, and a weight is its i8 code times its group's f32 scale.
#pragma once

#include <spool/abstract/tensor.h>

#include <cstdint>
#include <tuple>

namespace spool {

struct QuantizeOptions {
  // A power of two. The last group of a row may be shorter.
  int64_t group_size = 64;
};

// What Quantize gives.
struct QuantizeResult {
  Tensor codes;   // [rows, columns]
  Tensor scales;  // [rows, groups]

  auto Fields() { return std::tie(codes, scales); }
};

// The greatest magnitude in each group gets the code 127. A group with a NaN or an infinity becomes NaN. No derivative
// passes through it.
QuantizeResult Quantize(const Tensor& matrix, const QuantizeOptions& options = {});

// The f32 weights of codes [..., columns] and scales [..., groups]. The size of a group follows from those two.
Tensor Dequantize(const Tensor& codes, const Tensor& scales);

// Linear(x, Dequantize(codes, scales), bias), in the dtype of `x`. The CPU makes no wide copy of the weights, either
// for this or for the gradient of `x`.
Tensor QuantizedLinear(const Tensor& x, const Tensor& codes, const Tensor& scales, const Tensor& bias = {});

}  // namespace spool
