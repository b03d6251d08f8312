// Times each of a million warm steps of the policy net, and each of a million forward passes at batch 1.
#include <spool/spool.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>

#include "../models.h"
#include "watch.h"

namespace spool::bench {
namespace {

struct Loop {
  const char* name;
  std::function<Tensor()> step;
};

bool Report(const Loop& loop, std::vector<float>& times) {
  using Clock = std::chrono::steady_clock;
  const int64_t before = Mallocs();
  for (float& time : times) {
    const Clock::time_point start = Clock::now();
    if (!loop.step().ok()) return false;
    time = std::chrono::duration<float, std::micro>(Clock::now() - start).count();
  }
  const int64_t mallocs = Mallocs() - before;
  std::ranges::sort(times);
  std::printf("%-18s median %6.2f us   99.9th percentile %7.2f us   %d mallocs\n", loop.name, times[times.size() / 2],
              times[times.size() - times.size() / 1000], static_cast<int>(mallocs));
  return mallocs == 0;
}

int Run() {
  Generator rng(0);
  const nn::Sequential net = PolicyNet(rng);
  nn::Adam adam(nn::Parameters(net));
  const auto step = [&](const Tensor& x, const Tensor& y) { return adam.Minimize([&] { return MseLoss(net(x), y); }); };
  const auto compiled_step = Compile(step);
  const auto compiled_net = Compile(net);
  const Tensor x = RandomNormal({32, 8}, rng);
  const Tensor y = RandomNormal({32, 4}, rng);
  const Tensor one = RandomNormal({1, 8}, rng);
  const Loop loops[] = {{"step, eager", [&] { return step(x, y); }},
                        {"step, compiled", [&] { return compiled_step(x, y); }},
                        {"forward, eager", [&] { return net(one); }},
                        {"forward, compiled", [&] { return compiled_net(one); }}};
  for (int round = 0; round < 10; ++round) {
    for (const Loop& loop : loops) loop.step();
  }

  std::vector<float> times(1'000'000);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::printf("%zu calls of each. A system call would kill the program.\n", times.size());
  if (!ForbidSystemCalls()) {
    std::perror("seccomp");
    return 1;
  }
  // Freeing the memory would be a system call.
  std::_Exit(std::ranges::all_of(loops, [&](const Loop& loop) { return Report(loop, times); }) ? 0 : 1);
}

}  // namespace
}  // namespace spool::bench

int main() { return spool::bench::Run(); }
