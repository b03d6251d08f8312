// The activation functions of neural networks. Tanh is in math.h, and Softmax in softmax.h.
#pragma once

#include <spool/abstract/operand.h>
#include <spool/abstract/tensor.h>

namespace spool {

// Maximum(x, 0), with a gradient of 0 at 0.
Tensor Relu(Operand x);

struct LeakyReluOptions {
  // The slope below 0.
  double slope = 0.01;
};

// x where it is positive, and slope * x elsewhere.
Tensor LeakyRelu(const Tensor& x, const LeakyReluOptions& options = {});

struct EluOptions {
  // Minus the value that it tends to, far below 0.
  double alpha = 1;
};

// x where it is positive, and alpha * Expm1(x) elsewhere.
Tensor Elu(const Tensor& x, const EluOptions& options = {});

// 1 / (1 + Exp(-x)).
Tensor Sigmoid(Operand x);
// Log(Sigmoid(x)), without its underflow.
Tensor LogSigmoid(const Tensor& x);
// x * Sigmoid(x).
Tensor Silu(const Tensor& x);

struct SoftplusOptions {
  // The larger it is, the closer the result is to Relu.
  double beta = 1;
};

// Log(1 + Exp(beta * x)) / beta, without its overflow.
Tensor Softplus(const Tensor& x, const SoftplusOptions& options = {});

struct GeluOptions {
  // Use the approximation through Tanh, as GPT-2 does.
  bool approximate = false;
};

// x times the standard normal distribution function of x.
Tensor Gelu(Operand x, const GeluOptions& options = {});

}  // namespace spool
