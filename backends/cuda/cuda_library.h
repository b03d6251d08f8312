// The libraries of NVIDIA's that a GPU uses where it can. Spool's own kernels stand behind each.
#pragma once

#include <cstdint>

namespace spool {

// NVIDIA's libraries that the back end uses where they are installed.
enum class CudaLibrary : uint8_t { kCublasLt, kCudnn, kCusolver, kCub, kCufft };

}  // namespace spool
