// Running totals along an axis, and products. They accumulate in f64; integers and bools give i64.
#pragma once

#include <spool/abstract/tensor.h>
#include <spool/ops/reduce.h>

#include <cstdint>

namespace spool {

// Entry i combines the entries of `x` up to and including i.
Tensor CumSum(const Tensor& x, int64_t axis);
Tensor CumProd(const Tensor& x, int64_t axis);
// Log(CumSum(Exp(x), axis)), without its overflow. For floating dtypes.
Tensor LogCumSumExp(const Tensor& x, int64_t axis);

// A reduction, like those in reduce.h. Its derivatives never divide, and so are right where there are zeros.
Tensor Prod(const Tensor& x);
Tensor Prod(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

}  // namespace spool
