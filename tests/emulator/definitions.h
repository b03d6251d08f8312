// What each description of a library's call means, in the plainest loops and in f64.
#pragma once

#include <spool/backends/cuda/libraries/library_call.h>

namespace spool::emulator {

// The arrays are in the host's memory.
void Compute(const internal::cuda::LibraryCall& call, absl::Span<const internal::cuda::Array> arrays);

}  // namespace spool::emulator
