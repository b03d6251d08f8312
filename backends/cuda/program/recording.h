// Replays a function as a CUDA graph.
#pragma once

#include <spool/abstract/function.h>
#include <spool/backends/cuda/gpu.h>

namespace spool::internal::cuda {

// The first two calls run `function` as it is, which compiles its chains and shows which of its inputs move. If neither
// used the host, the third records it.
FunctionPtr Recorded(Gpu& gpu, FunctionPtr function);

}  // namespace spool::internal::cuda
