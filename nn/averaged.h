// Averaged: a clone of a model whose weights follow the average of the model's.
#pragma once

#include <spool/nn/module.h>

#include <optional>
#include <vector>

namespace spool {
namespace nn {

struct AveragedOptions {
  // How slowly an exponential average forgets. If absent, every update counts the same.
  std::optional<double> decay = {};
};

}  // namespace nn

namespace internal {
Variable NewAverageCount(nn::ModuleRef average);
// One for each parameter: undefined unless that is f16 or bf16.
std::vector<Variable> NewAverageMasters(nn::ModuleRef average);
void VisitAverageMasters(nn::Visitor& visit, nn::ModuleRef average, std::vector<Variable>& masters);
absl::Status UpdateAverage(nn::ModuleRef average, nn::ModuleRef model, const Variable& count,
                           const std::vector<Variable>& masters, const nn::AveragedOptions& options);
}  // namespace internal

namespace nn {

// A clone of a model, whose weights are a running average of the model's.
template <Module M>
struct Averaged {
  // It starts with the model's present weights.
  explicit Averaged(const M& model, const AveragedOptions& averaged_options = {})
      : module(Clone(model)),
        count(internal::NewAverageCount(module)),
        options(averaged_options),
        masters(internal::NewAverageMasters(module)) {}

  // Takes in the model's present parameters, and copies its buffers. The first update copies both.
  absl::Status Update(const M& model) const { return internal::UpdateAverage(module, model, count, masters, options); }

  // Calls the clone.
  template <class... Args>
  auto operator()(const Args&... args) const {
    return module(args...);
  }
  void Visit(Visitor& visit) {
    visit("module", module);
    visit.Buffer("n_averaged", count);
    internal::VisitAverageMasters(visit, module, masters);
  }

  // The clone.
  M module;
  // How many updates it has had.
  Variable count;
  // The options that it was made with.
  AveragedOptions options;
  // The f32 averages that f16 and bf16 weights are rounded from.
  std::vector<Variable> masters;
};

}  // namespace nn
}  // namespace spool
