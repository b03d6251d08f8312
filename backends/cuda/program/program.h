// The program of a GPU: a graph of its kernels, replayed as a CUDA graph.
#pragma once

#include <spool/backends/cuda/gpu.h>
#include <spool/ir/target.h>

namespace spool::internal::cuda {

// The first two calls run the nodes one by one, which compiles their loops and shows which inputs move. If neither used
// the host, the third records them. Where it can, it records the writes to variables too.
std::unique_ptr<Program> MakeProgram(Gpu& gpu, Graph graph);

}  // namespace spool::internal::cuda
