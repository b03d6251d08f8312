// Writes a kernel description as CUDA source, on top of kernels/fused.cuh.
#pragma once

#include <spool/ir/kernel_description.h>

#include <string>
#include <tuple>

namespace spool::internal::cuda {

// What a kernel is specialised on, besides its description.
struct Specialisation {
  enum class Access : uint8_t { kScalar, kDense, kStrided };

  // One for each input, if a thread takes a pack at a time. Otherwise it takes an element, wherever that lies.
  std::vector<Access> packed = {};
  // Whether 32-bit indices reach all the elements.
  bool small = true;

  bool operator<(const Specialisation& other) const {
    return std::tie(packed, small) < std::tie(other.packed, other.small);
  }
};

// All of the kernel that follows its name.
std::string SourceOf(const KernelDescription& kernel, const Specialisation& specialisation);

}  // namespace spool::internal::cuda
