// GradientObserver: hears of each gradient as soon as a backward pass has finished it.
#pragma once

#include <spool/abstract/tensor.h>

namespace spool::internal {

class GradientObserver {
 public:
  // At most once for each source, by its position. One that no target depends on is left out.
  virtual void OnGradient(size_t source, const Tensor& gradient) = 0;

 protected:
  ~GradientObserver() = default;
};

}  // namespace spool::internal
