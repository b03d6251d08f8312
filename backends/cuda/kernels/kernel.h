// What the host's code and the kernels share: how a kernel is named, and how it reports bad data.
#pragma once

#include <spool/abstract/dtype.h>
#include <spool/backends/cuda/kernels/view.h>

namespace spool::internal::cuda {

// Every kernel takes one struct. `entry` is what cudaLaunchKernel knows it by.
template <class Params>
struct Kernel {
  const void* entry;
};

inline constexpr int kWarp = 32;
// The most threads in a block. Every block is made of whole warps.
inline constexpr int kBlock = 256;

// In device memory. All zeros until a kernel meets a value that it must refuse.
struct Fault {
  // One more than the site of the first kernel that did.
  int site;
  int64_t value;
};

// Where a kernel reports such a value. It then goes on, without touching memory that is not its own.
struct Check {
  Fault* fault;
  int site;
  // In the host's memory, which spares the host from reading any fault as long as there is none.
  int* alarm;
};

}  // namespace spool::internal::cuda
