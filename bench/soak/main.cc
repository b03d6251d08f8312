// Trains for a long time on changing shapes, fed by short-lived threads through a replay buffer of a million small
// tensors, and watches the resident memory. Usage: spool_soak [SECONDS]
#include <spool/spool.h>

#include <chrono>
#include <cstdio>
#include <fstream>
#include <future>
#include <random>
#include <unistd.h>

#include "../models.h"

namespace spool::bench {
namespace {

constexpr int kReports = 20;

double ResidentMegabytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return 1e-6 * pages * getpagesize();
}

std::vector<Tensor> Play(const nn::Sequential& net, uint64_t seed) {
  Generator rng(seed);
  std::vector<Tensor> observations = {RandomNormal(8, rng)};
  while (observations.size() < 500 + seed % 1000) {
    const Tensor action = net(observations.back());
    observations.push_back(Tanh(observations.back() + Concat({action, action})));
  }
  return observations;
}

int Soak(std::chrono::seconds length) {
  Generator rng(0);
  std::mt19937_64 engine(0);
  const nn::Sequential net = PolicyNet(rng);
  nn::Adam adam(nn::Parameters(net));
  const auto step = [&](const Tensor& x) { return adam.Minimize([&] { return MseLoss(net(x), Slice(x, 1, 0, 4)); }); };
  const auto compiled = Compile(step);
  std::vector<Tensor> buffer(1'000'000, Zeros(8));
  size_t stored = 0;
  size_t rounds = 0;
  std::vector<double> megabytes;

  const auto start = std::chrono::steady_clock::now();
  while (megabytes.size() < kReports) {
    std::future<std::vector<Tensor>> played = std::async(std::launch::async, Play, std::cref(net), engine());
    std::vector<Tensor> batch(1 + engine() % 2000);
    for (Tensor& observation : batch) observation = buffer[engine() % buffer.size()];
    const Tensor loss = ++rounds % 2 == 0 ? step(Stack(batch)) : compiled(Stack(batch));
    if (!loss.ok()) {
      std::puts(loss.status().ToString().c_str());
      return 1;
    }
    for (Tensor& observation : played.get()) buffer[stored++ % buffer.size()] = std::move(observation);

    if ((std::chrono::steady_clock::now() - start) * kReports < length * (megabytes.size() + 1)) continue;
    std::printf("%7.1f MB after %zu threads and steps, and %zu tensors\n", megabytes.emplace_back(ResidentMegabytes()),
                rounds, stored);
    std::fflush(stdout);
  }
  const auto half = megabytes.begin() + kReports / 2;
  const double growth = *std::max_element(half, megabytes.end()) / *std::max_element(megabytes.begin(), half) - 1;
  std::printf("the peak of the second half is %+.1f%% of that of the first\n", 100 * growth);
  return growth < 0.05 ? 0 : 1;
}

}  // namespace
}  // namespace spool::bench

int main(int argc, char** argv) {
  const int seconds = argc == 2 ? std::atoi(argv[1]) : 600;
  if (seconds < 1 || argc > 2) return std::fputs("Usage: spool_soak [SECONDS]\n", stderr), 2;
  return spool::bench::Soak(std::chrono::seconds(seconds));
}
