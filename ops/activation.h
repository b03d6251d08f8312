// The activation functions of neural networks. Tanh is in math.h.
#pragma once

#include <spool/abstract/operand.h>
#include <spool/abstract/tensor.h>

namespace spool {

// Maximum(x, 0), with a gradient of 0 at 0.
Tensor Relu(Operand x);

// 1 / (1 + Exp(-x)).
Tensor Sigmoid(Operand x);

struct GeluOptions {
  // Use the approximation through Tanh, as GPT-2 does.
  bool approximate = false;
};

// x times the standard normal distribution function of x.
Tensor Gelu(const Tensor& x, const GeluOptions& options = {});

// Exp(x), scaled to sum to 1 along `axis`. An entry of -inf gets 0.
Tensor Softmax(const Tensor& x, int64_t axis = -1);
// Log(Softmax(x, axis)), without its underflow.
Tensor LogSoftmax(const Tensor& x, int64_t axis = -1);

}  // namespace spool
