// CheckGradients: compares derivatives with finite differences.
#pragma once

#include <spool/gradients/registry.h>
#include <spool/transforms/flat.h>

#include <absl/status/status.h>

#include <array>
#include <cstdint>
#include <vector>

namespace spool {

struct CheckGradientsOptions {
  // Check the derivatives up to this order, in every combination of the modes.
  int order = 1;
  // Which modes are checked.
  bool forward = true;
  bool reverse = true;
  // The half-width of the central differences. No input may lie this close to a kink.
  double step = 1e-5;
  // A derivative passes if it is within atol + rtol * |the difference quotient| of that quotient.
  double rtol = 1e-5;
  double atol = 1e-7;
  // Chooses the random directions.
  uint64_t seed = 0;
  // The default rules, if null.
  const GradientRegistry* registry = nullptr;
};

namespace internal {
absl::Status FlatCheckGradients(FlatFunction f, absl::Span<const Tensor> inputs, const CheckGradientsOptions& options);
}  // namespace internal

// Checks the derivatives of `f` at `inputs` along random directions. A failure names an input, one of its elements,
// and both values. `inputs` is a tree, or a tuple if `f` takes several arguments.
//
// Floating inputs are cast to f64, and `f` must compute in it; other inputs are passed as they are. `f` is called many
// times, and must give the same result each time.
template <class F, class Inputs>
absl::Status CheckGradients(const F& f, const Inputs& inputs, const CheckGradientsOptions& options = {}) {
  const auto on_tree = [&](const Inputs& tree) { return internal::CallOnTree(f, tree); };
  const internal::Flattened flat(on_tree, inputs);
  return internal::FlatCheckGradients(flat, flat.inputs(), options);
}

// CheckGradients(f, {a, b}), where `f` takes that many tensors, or a vector of them.
template <class F, size_t kCount>
absl::Status CheckGradients(const F& f, const Tensor (&inputs)[kCount], const CheckGradientsOptions& options = {}) {
  constexpr bool kSpreads = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::is_invocable_v<const F&, decltype(inputs[kIndex])...>;
  }
  (std::make_index_sequence<kCount>());
  if constexpr (kSpreads) {
    return CheckGradients([&](const std::array<Tensor, kCount>& all) { return std::apply(f, all); },
                          std::to_array(inputs), options);
  } else {
    return CheckGradients(f, std::vector<Tensor>(inputs, inputs + kCount), options);
  }
}

}  // namespace spool
