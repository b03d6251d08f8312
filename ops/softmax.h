// Softmax and its relatives. An entry of -inf is masked: it has a weight of 0, and a gradient of 0.
#pragma once

#include <spool/abstract/tensor.h>
#include <spool/ops/reduce.h>

namespace spool {

// Exp(x), scaled to sum to 1 along `axis`.
Tensor Softmax(const Tensor& x, int64_t axis = -1);
// Log(Softmax(x, axis)), without its underflow.
Tensor LogSoftmax(const Tensor& x, int64_t axis = -1);

// Log(Sum(Exp(x))), without its overflow. That of nothing, or of nothing but -inf, is -inf.
Tensor LogSumExp(const Tensor& x);
Tensor LogSumExp(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

}  // namespace spool
