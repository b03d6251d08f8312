// Reductions that measure size and spread, for floating dtypes. They treat `axes` as those in reduce.h do, and compute
// in f64.
#pragma once

#include <spool/abstract/tensor.h>

namespace spool {

struct VarOptions {
  // Whether reduced axes stay, with a size of 1.
  bool keep_dims = false;
  // Taken from the count that the sum of squares is divided by. 1 gives the unbiased estimate.
  double correction = 1;
};

// The variance.
Tensor Var(const Tensor& x);
Tensor Var(const Tensor& x, const Axes& axes, const VarOptions& options = {});
// Its square root. Where that is 0, so is the gradient.
Tensor Std(const Tensor& x);
Tensor Std(const Tensor& x, const Axes& axes, const VarOptions& options = {});

struct NormOptions {
  // Whether reduced axes stay, with a size of 1.
  bool keep_dims = false;
  // 0 counts the elements that are not zero. Infinity gives the greatest magnitude, and -infinity the least.
  double ord = 2;
};

// Pow(Sum(Pow(Abs(x), ord)), 1 / ord), without its overflow. Where that is 0, so is the gradient.
Tensor Norm(const Tensor& x);
Tensor Norm(const Tensor& x, const Axes& axes, const NormOptions& options = {});

namespace internal {

// `x` less its mean over `axes`.
Tensor Centred(const Tensor& x, const Axes& axes);

}  // namespace internal
}  // namespace spool
