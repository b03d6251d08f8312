// The kernels that use integers which the host has not seen: indices, lengths and divisors.
#pragma once

#include <spool/backends/cuda/kernels/axis.h>

namespace spool::internal::cuda {

// The range of good indices. A negative one counts from the end.
struct IndexRange {
  int64_t least;
  int64_t size;
  Check check;
};

// `lines` are those of the indices and the output.
struct GatherParams {
  Lines lines;
  IndexRange range;
  View input;
  View indices;
  View output;
};

Kernel<GatherParams> GatherKernel(DType dtype);

// Writes the indices as counted from the front, with 0 for a bad one.
struct ResolveParams {
  int64_t count;
  IndexRange range;
  View indices;
  int64_t* resolved;
};

Kernel<ResolveParams> ResolveKernel();

// One thread applies all the updates of one element, in their order, so the result is always the same.
struct ScatterParams {
  bool add;
  // The lines of the updates.
  Lines lines;
  // The entries in a line of the output.
  int64_t size;
  // The lines of the indices. If `inner` is 1, an index serves a whole row of the updates.
  Lines index_lines;
  const int64_t* indices;
  // The stable order of each line of indices, as SortParams gives it.
  const int64_t* order;
  View updates;
  View output;
};

Kernel<ScatterParams> ScatterKernel(DType dtype);

// Reports an integer that lies from `low` to `high`, inclusive, if `inside`. Otherwise reports one that does not.
struct RefuseParams {
  int64_t count;
  View values;
  int64_t low;
  int64_t high;
  bool inside;
  Check check;
};
Kernel<RefuseParams> RefuseKernel();

}  // namespace spool::internal::cuda
