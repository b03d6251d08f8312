#include "problems.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <sstream>

namespace nist {
namespace {

std::vector<double> Numbers(const std::string& text) {
  std::istringstream in(text);
  return {std::istream_iterator<double>(in), {}};
}

}  // namespace

std::optional<Problem> Scoreboard::Read(const std::string& name, size_t parameters) {
  // Every file has its parameters from line 41, and its data from line 61.
  const std::string path = folder_ + "/" + name + ".dat";
  std::ifstream file(path);
  Problem problem{.starts = {}, .certified = {}, .responses = {}, .predictors = {}};
  problem.predictors.resize(name == "Nelson" ? 2 : 1);
  bool sound = true;
  size_t number = 1;
  for (std::string line; sound && std::getline(file, line); ++number) {
    const std::vector<double> row = Numbers(line.substr(line.find('=') + 1));
    if (number >= 41 && number < 41 + parameters) {
      sound = row.size() == 4;
      for (size_t i = 0; sound && i < 3; ++i) (i < 2 ? problem.starts[i] : problem.certified).push_back(row[i]);
    } else if (number >= 61 && line.find_first_not_of(" \t\r") != std::string::npos) {
      sound = row.size() == 1 + problem.predictors.size();
      for (size_t i = 1; sound && i < row.size(); ++i) problem.predictors[i - 1].push_back(row[i]);
      if (sound) problem.responses.push_back(name == "Nelson" ? std::log(row[0]) : row[0]);
    }
  }
  if (sound && !problem.responses.empty()) return problem;
  std::fprintf(stderr, "%s is missing, or is not laid out as NIST's files are, at line %zu\n", path.c_str(),
               number - 1);
  unreadable_ = true;
  return std::nullopt;
}

void Scoreboard::Score(const std::string& name, const Problem& problem,
                       const std::function<std::vector<double>(const std::vector<double>&)>& solve) {
  constexpr int kRounds = 10;
  for (int start = 0; start < 2; ++start) {
    const std::vector<double> fitted = solve(problem.starts[start]);
    double least = INFINITY;
    for (int round = 0; round < kRounds; ++round) {
      const auto begun = std::chrono::steady_clock::now();
      solve(problem.starts[start]);
      least =
          std::min(least, std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - begun).count());
    }
    double digits = fitted.size() == problem.certified.size() ? 11 : 0;
    for (size_t i = 0; i < fitted.size(); ++i) {
      const double error = std::abs(fitted[i] / problem.certified[i] - 1);
      digits = error < 1 ? std::min(digits, -std::log10(error)) : 0;
    }
    std::printf("%-9s start %d  %4.1f digits  %7.3f ms\n", name.c_str(), start + 1, digits, least);
    good_fits_ += digits >= 4 ? 1 : 0;
    milliseconds_ += least;
  }
}

int Scoreboard::Finish() const {
  std::printf("%.2f ms in all. Fits with four certified digits in every parameter: %d\n", milliseconds_, good_fits_);
  return unreadable_ ? 1 : 0;
}

}  // namespace nist
