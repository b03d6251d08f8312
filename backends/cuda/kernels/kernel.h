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

// The kernels of a fold. In the second, a block merges the runs of a line.
template <class Params>
struct TwoPasses {
  Kernel<Params> runs;
  Kernel<Params> merge;
};

// For a kernel that works on many arrays. Each is cut into chunks, and a block takes one chunk at a time.
template <class EntryType, int kMax>
struct Batch {
  using Entry = EntryType;
  // So that the arguments of a kernel fit in 4 KB.
  static constexpr int kMaxEntries = kMax;

  int count;
  // The chunks of the entries up to and including each.
  int64_t ends[kMax];
  Entry entries[kMax];
};

// Where a chunk is a pack for each thread. Even an empty array has one.
constexpr int64_t ChunksOfPacks(int64_t count, int threads) { return (count - 1) / (int64_t{threads} * kPack) + 1; }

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
