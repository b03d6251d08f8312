// Averaged: a clone of a model whose weights follow the average of the model's.
#pragma once

#include <spool/nn/module.h>

#include <optional>

namespace spool {
namespace nn {

struct AveragedOptions {
  // How slowly an exponential average forgets. If absent, every update counts the same.
  std::optional<double> decay = {};
};

}  // namespace nn

namespace internal {
Variable NewAverageCount(nn::ModuleRef average);
absl::Status UpdateAverage(nn::ModuleRef average, nn::ModuleRef model, const Variable& count,
                           const nn::AveragedOptions& options);
}  // namespace internal

namespace nn {

template <Module M>
struct Averaged {
  explicit Averaged(const M& model, const AveragedOptions& averaged_options = {})
      : module(Clone(model)), count(internal::NewAverageCount(module)), options(averaged_options) {}

  // Takes in the model's present parameters, and copies its buffers. The first update copies both.
  absl::Status Update(const M& model) const { return internal::UpdateAverage(module, model, count, options); }

  template <class... Args>
  auto operator()(const Args&... args) const {
    return module(args...);
  }
  void Visit(Visitor& visit) {
    visit("module", module);
    visit.Buffer("n_averaged", count);
  }

  M module;
  Variable count;
  AveragedOptions options;
};

}  // namespace nn
}  // namespace spool
