// The libraries of NVIDIA's that a GPU uses where it can. Spool's own kernels stand behind each.
#pragma once

#include <cstdint>

namespace spool {

enum class CudaLibrary : uint8_t { kCublasLt, kCudnn, kCusolver, kCub, kCufft };

}  // namespace spool
