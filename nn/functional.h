// A module as a function of its parameters, for meta-learning, ensembles and per-example gradients.
#pragma once

#include <spool/nn/module.h>
#include <spool/transforms/substitute.h>

#include <vector>

namespace spool::nn {

// The present values of Parameters(module), in that order.
inline std::vector<Tensor> ParameterValues(ModuleRef module) {
  const std::vector<Variable> parameters = Parameters(module);
  return {parameters.begin(), parameters.end()};
}

// Gives module(args...), with `values` in place of Parameters(module). The module is left as it is.
template <Module M, class... Args>
auto CallWith(const M& module, absl::Span<const Tensor> values, Args&&... args) {
  return internal::Substituted("nn::CallWith", Parameters(module), values, [&] { return module(args...); });
}

}  // namespace spool::nn
