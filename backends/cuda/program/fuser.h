// Fuser: turns kernel descriptions into kernels, through NVRTC.
#pragma once

#include <spool/abstract/function.h>
#include <spool/backends/cuda/gpu.h>
#include <spool/ir/kernel_description.h>

#include <map>
#include <string>
#include <vector>

namespace spool::internal::cuda {

// A short loop runs op by op the first time. The second time, it is compiled together with all the others that have
// run once, so a small step costs one compilation, and a function that is called only once costs none. A long loop is
// compiled at once, for the way that its inputs lie.
class Fuser {
 public:
  explicit Fuser(Gpu& gpu) : gpu_(gpu) {}

  // A function that does what `op_by_op` does, which is what `kernel` describes.
  FunctionPtr Fuse(const KernelDescription& kernel, FunctionPtr op_by_op);
  // The first failure to compile. It needs the GPU's lock.
  const absl::Status& status() const { return status_; }

 private:
  class Function;

  // The kernels, by their source. That does not depend on shapes, so there are few, and they are all kept.
  using Cache = std::map<std::string, const void*>;

  void CompileWaiting();

  Gpu& gpu_;
  Cache cache_;
  std::vector<Cache::iterator> waiting_;
  absl::Status status_;
};

}  // namespace spool::internal::cuda
