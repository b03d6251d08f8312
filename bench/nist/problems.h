// Reads NIST's problems, and times and marks the fits of one solver.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace nist {

struct Problem {
  std::array<std::vector<double>, 2> starts;
  std::vector<double> certified;
  // What the model is to give, and a column for each predictor.
  std::vector<double> responses;
  std::vector<std::vector<double>> predictors;
};

class Scoreboard {
 public:
  explicit Scoreboard(std::string folder) : folder_(std::move(folder)) {}

  // Says what is wrong, and gives nothing, unless the file holds a problem with this many parameters.
  std::optional<Problem> Read(const std::string& name, size_t parameters);

  // `solve` maps a start to the fitted parameters. Its time is the least of several calls, after one that is not timed.
  void Score(const std::string& name, const Problem& problem,
             const std::function<std::vector<double>(const std::vector<double>&)>& solve);

  // Prints the totals, with the number of good fits last, and gives the exit status.
  int Finish() const;

 private:
  std::string folder_;
  bool unreadable_ = false;
  int good_fits_ = 0;
  double milliseconds_ = 0;
};

}  // namespace nist
