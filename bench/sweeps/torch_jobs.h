// What bench/peers/sweep_libtorch.cc offers. It is a library of its own, so that nothing else here needs libtorch.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace spool::bench {

// On square images, with the padding that keeps their size at a stride of 1.
struct ConvLayer {
  int64_t channels;
  int64_t filters;
  int64_t side;
  int64_t kernel;
  int64_t stride;
  int64_t groups = 1;
};

enum class ConvPass { kForward, kOfInput, kOfWeight };

struct TorchJobs {
  std::function<void()> (*convolve)(const ConvLayer& layer, int64_t batch, ConvPass pass);
  // A sum, or else a maximum.
  std::function<void()> (*reduce)(const std::vector<int64_t>& shape, int64_t axis, bool sum);
};

}  // namespace spool::bench
