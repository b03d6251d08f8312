// libtorch's side of the sweeps, on one thread.
#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include "../sweeps/torch_jobs.h"

namespace spool::bench {
namespace {

std::function<void()> Convolve(const ConvLayer& layer, int64_t batch, ConvPass pass) {
  at::set_num_threads(1);
  const at::Tensor x = at::rand({batch, layer.channels, layer.side, layer.side});
  const at::Tensor w = at::rand({layer.filters, layer.channels / layer.groups, layer.kernel, layer.kernel});
  const std::vector<int64_t> stride(2, layer.stride);
  const std::vector<int64_t> padding(2, layer.kernel / 2);
  const auto forward = [=] { return at::conv2d(x, w, {}, stride, padding, {1, 1}, layer.groups); };
  if (pass == ConvPass::kForward) return forward;
  return [=, g = forward()] {
    at::convolution_backward(g, x, w, {}, stride, padding, {1, 1}, false, {0, 0}, layer.groups,
                             {pass == ConvPass::kOfInput, pass == ConvPass::kOfWeight, false});
  };
}

std::function<void()> Reduce(const std::vector<int64_t>& shape, int64_t axis, bool sum) {
  at::set_num_threads(1);
  return [=, x = at::rand(shape)] { sum ? x.sum(axis) : x.amax(axis); };
}

}  // namespace

extern "C" const TorchJobs kTorchJobs = {Convolve, Reduce};

}  // namespace spool::bench
