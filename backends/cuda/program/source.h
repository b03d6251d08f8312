// Writes a kernel description as CUDA source, on top of kernels/fused.cuh.
#pragma once

#include <spool/ir/kernel_description.h>

#include <string>

namespace spool::internal::cuda {

// All of the kernel that follows its name. It does not depend on shapes or strides.
std::string SourceOf(const KernelDescription& kernel);

}  // namespace spool::internal::cuda
