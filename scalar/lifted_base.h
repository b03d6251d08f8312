// LiftedBase: the part of a lifted function that needs no template.
#pragma once

#include <spool/abstract/tensor.h>
#include <spool/scalar/real_array.h>

#include <memory>

namespace spool::internal {

class Recorder;

class LiftedBase {
 protected:
  // A function that is `stateless` refers to nothing that could end before it does.
  LiftedBase(std::shared_ptr<const void> function, bool stateless, int cache_size);

  void Call(RealInvoker invoke, absl::Span<const Tensor> arguments, absl::Span<Tensor> results) const;

 private:
  std::shared_ptr<Recorder> recorder_;
};

}  // namespace spool::internal
