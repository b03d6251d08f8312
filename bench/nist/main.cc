// Fits NIST's problems in nonlinear regression with LeastSquares, compiled, from both of their starts.
#include <spool/spool.h>

#include <iostream>

#include "models.h"
#include "problems.h"

// The models use the C library's names.
// NOLINTBEGIN(readability-identifier-naming)
namespace spool {
Tensor exp(const Tensor& x) { return Exp(x); }
Tensor sin(const Tensor& x) { return Sin(x); }
Tensor cos(const Tensor& x) { return Cos(x); }
Tensor pow(const Tensor& base, Operand exponent) { return Pow(base, std::move(exponent)); }
Tensor atan2(const Tensor& y, const Tensor& x) { return Atan2(y, x); }
}  // namespace spool
// NOLINTEND(readability-identifier-naming)

namespace {

using spool::Tensor;
using Tensors = std::vector<Tensor>;

struct Fitter {
  template <int kParameters>
  void Run(const char* name, const std::function<Tensor(const Tensors&, const Tensors&)>& model) {
    Fit(name, kParameters, model);
  }

  void Fit(const char* name, size_t parameters, const std::function<Tensor(const Tensors&, const Tensors&)>& model) {
    const std::optional<nist::Problem> problem = board.Read(name, parameters);
    if (!problem.has_value()) return;
    const Tensor responses = spool::Constant(problem->responses);
    Tensors predictors;
    for (const std::vector<double>& column : problem->predictors) predictors.push_back(spool::Constant(column));
    const auto residuals = [&](const Tensor& b) { return model(Unstack(b), predictors) - responses; };
    const auto fit = spool::Compile(
        [&](const Tensor& start) { return LeastSquares(residuals, start, {.max_iterations = 10'000}).x; });
    board.Score(name, *problem, [&](const std::vector<double>& start) {
      return fit(spool::Constant(start)).ToVector<double>().value_or(std::vector<double>());
    });
  }

  nist::Scoreboard board;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "Usage: spool_nist FOLDER, which has NIST's Misra1a.dat and the other 26\n";
    return 2;
  }
  Fitter fitter{nist::Scoreboard(argv[1])};
  nist::ForEachModel(fitter);
  return fitter.board.Finish();
}
