// The fits of bench/nist in Ceres, with automatic derivatives. Each problem is one residual block, which is faster than
// one for each observation. Its tolerances are those of Spool.
#include <ceres/ceres.h>
#include <iostream>

#include "../nist/models.h"
#include "../nist/problems.h"

namespace {

template <class Model>
struct Residuals {
  template <class T>
  bool operator()(const T* b, T* residuals) const {
    for (size_t i = 0; i < problem.responses.size(); ++i) {
      const double predictors[] = {problem.predictors.front()[i], problem.predictors.back()[i]};
      residuals[i] = model(b, predictors) - problem.responses[i];
    }
    return true;
  }

  const nist::Problem& problem;
  Model model;
};

struct Fitter {
  template <int kParameters, class Model>
  void Run(const char* name, Model model) {
    const std::optional<nist::Problem> problem = board.Read(name, kParameters);
    if (!problem.has_value()) return;
    ceres::Solver::Options options;
    options.linear_solver_type = ceres::DENSE_QR;
    options.logging_type = ceres::SILENT;
    options.max_num_iterations = 10'000;
    options.parameter_tolerance = 1e-10;
    options.function_tolerance = options.gradient_tolerance = std::numeric_limits<double>::epsilon();
    board.Score(name, *problem, [&](std::vector<double> b) {
      using Cost = ceres::AutoDiffCostFunction<Residuals<Model>, ceres::DYNAMIC, kParameters>;
      ceres::Problem fit;
      fit.AddResidualBlock(new Cost(new Residuals<Model>{*problem, model}, static_cast<int>(problem->responses.size())),
                           nullptr, b.data());
      ceres::Solver::Summary summary;
      ceres::Solve(options, &fit, &summary);
      return b;
    });
  }

  nist::Scoreboard board;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "Usage: nist_ceres FOLDER\n";
    return 2;
  }
  FLAGS_minloglevel = google::GLOG_FATAL;
  Fitter fitter{nist::Scoreboard(argv[1])};
  nist::ForEachModel(fitter);
  return fitter.board.Finish();
}
