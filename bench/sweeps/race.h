// Times Spool and its peers in turn on one job, and keeps the score over many jobs.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>
#include <string>
#include <vector>

namespace spool::bench {

using Job = std::function<void()>;

// The least time of a call of each, in seconds. Rounds alternate, so that a slow spell of the machine falls on all.
inline std::vector<double> Race(const std::vector<Job>& jobs) {
  const auto time = [](const Job& job, int calls) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) job();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
  };
  std::vector<double> least;
  for (const Job& job : jobs) least.push_back(std::min(time(job, 1), time(job, 1)));
  const int rounds = least[0] > 0.05 ? 2 : 7;
  for (int round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < jobs.size(); ++i)
      least[i] = std::min(least[i], time(jobs[i], static_cast<int>(2e-4 / least[i]) + 1));
  }
  return least;
}

class Score {
 public:
  explicit Score(std::string title) : title_(std::move(title)) {}

  // The first job is Spool's, which is held against the fastest of the others. `flops` may be 0.
  void Add(const std::string& name, double flops, const std::vector<Job>& jobs) {
    const std::vector<double> times = Race(jobs);
    const double peer = *std::min_element(times.begin() + 1, times.end());
    results_.emplace_back(peer / times[0], name);
    std::printf("%-48s %11.2f us, peer %11.2f us, %5.2fx", name.c_str(), 1e6 * times[0], 1e6 * peer, peer / times[0]);
    flops > 0 ? std::printf(", %5.1f GFLOP/s\n", 1e-9 * flops / times[0]) : std::puts("");
  }

  ~Score() {
    if (results_.empty()) return;
    double logs = 0;
    for (const auto& [ratio, name] : results_) logs += std::log(ratio);
    const auto& [worst, name] = *std::ranges::min_element(results_);
    std::printf("== %s: geometric mean %.2fx over %zu; %td below 0.7x; the least is %.2fx, for %s\n", title_.c_str(),
                std::exp(logs / static_cast<double>(results_.size())), results_.size(),
                std::ranges::count_if(results_, [](const auto& result) { return result.first < 0.7; }), worst,
                name.c_str());
  }

 private:
  std::string title_;
  std::vector<std::pair<double, std::string>> results_;
};

}  // namespace spool::bench
