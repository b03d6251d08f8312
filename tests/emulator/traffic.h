// The bytes that a launch moves to and from a GPU's memory, from its parameters. Each array counts once: what a block
// reads again, it is taken to find in a cache.
#pragma once

#include <cstdint>

namespace spool::internal::cuda {

struct View;
struct Teams;
int64_t BytesOf(const View& view);
int64_t BytesOf(const Teams& teams);

// clang-format off
#define SPOOL_ALL_PARAMS(X) \
  X(No) X(Map) X(Draw) X(Move) X(Convert) X(Finite) X(Fold) X(Scan) X(Sort) X(RadixKeys) \
  X(Gather) X(Resolve) X(Scatter) X(Refuse) X(Normalize) X(Moments) X(AffineGrad) X(Track) X(WholeProduct) X(Softmax) \
  X(ClassLoss) X(Weigh) X(Guard) X(Relay) X(Adam) X(Pool) X(Patch)
// clang-format on

#define SPOOL_DECLARE(Name) \
  struct Name##Params;      \
  int64_t Traffic(const void* entry, const Name##Params& p);
SPOOL_ALL_PARAMS(SPOOL_DECLARE)
#undef SPOOL_DECLARE

// For generated kernels.
template <class Params>
requires requires(Params p) { p.views; }
int64_t Traffic(const void*, const Params& p) {
  int64_t bytes = 0;
  for (const auto& view : p.views) bytes += BytesOf(view);
  if constexpr (requires { p.fold; }) bytes += BytesOf(p.fold.teams) + BytesOf(p.fold.output);
  return bytes;
}

}  // namespace spool::internal::cuda
