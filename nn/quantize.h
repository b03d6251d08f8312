// Models with 8-bit weights.
#pragma once

#include <spool/nn/module.h>
#include <spool/ops/quantize.h>

namespace spool::internal {
void QuantizeMatrices(nn::ModuleRef copy, const QuantizeOptions& options);
}  // namespace spool::internal

namespace spool::nn {

// A module whose Linear and Embedding layers have 8-bit weights, with the same ties. They are buffers, "weight" and
// "weight_scale", and so are not trained. It shares all other variables with `module`.
template <Module M>
M Quantized(const M& module, const QuantizeOptions& options = {}) {
  M copy = module;
  internal::QuantizeMatrices(copy, options);
  return copy;
}

}  // namespace spool::nn
