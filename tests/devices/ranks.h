// For tests that run once on each rank of a communicator.
#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "tests/expect.h"

namespace spool {

using RankBody = std::function<void(const Communicator& ranks)>;

// Calls `body` on each rank of a new communicator, and returns when all have. Each test program has its own transport.
void OnEachRank(const RankBody& body, const CommunicatorOptions& options = {.timeout = std::chrono::seconds(60)});

// Gives each communicator a thread, and drops it when `body` returns.
inline void OnThreads(std::vector<Communicator> all, const RankBody& body) {
  std::vector<std::jthread> threads;
  for (Communicator& ranks : all) threads.emplace_back([&] { body(std::exchange(ranks, {})); });
}

// Calls `body` on rank 0 of a new communicator, with a device of each of the other ranks.
inline void WithRemoteDevices(const std::function<void(const std::vector<Device>& remote)>& body,
                              const ServeOptions& options = {}) {
  OnEachRank([&](const Communicator& world) {
    if (world.rank() != 0) {
      EXPECT_TRUE(Succeeds(ServeDevices(world, options)));
      return;
    }
    absl::StatusOr<std::vector<Device>> remote = ConnectDevices(world);
    ASSERT_TRUE(Succeeds(remote.status()));
    std::erase_if(*remote, [](Device device) { return !device.name().ends_with("/cpu:0"); });
    ASSERT_EQ(std::ssize(*remote), world.size() - 1);
    body(*remote);
  });
}

// A small classifier, whose data does not depend on the seed of its weights.
struct Lesson {
  Lesson(uint64_t seed, const Communicator& ranks, int64_t batch = 24, bool shard_state = false)
      : rng(seed),
        net({nn::Linear(5, 16, rng), Tanh, nn::Linear(16, 16, rng), Tanh, nn::Linear(16, 3, rng)}),
        stream({Sample({96, 5}, 1, -1, 1, DType::kF32), Remainder(Arange(96), 3)}, rng,
               {.size = batch, .ranks = ranks}),
        adam(nn::Parameters(net), {.learning_rate = 1e-2},
             {.ranks = ranks, .bucket_bytes = 256, .clip_norm = 0.5, .shard_state = shard_state}) {}

  Tensor Step(const Tensor& x, const Tensor& y) {
    return adam.Minimize([&] { return CrossEntropy(net(x), y); });
  }

  absl::Status Train(int steps, bool compiled = false) {
    const auto fast = Compile([this](const Tensor& x, const Tensor& y) { return Step(x, y); });
    absl::Status status;
    for (int i = 0; i < steps; ++i) {
      const auto [x, y] = stream.Next();
      status.Update((compiled ? fast(x, y) : Step(x, y)).status());
    }
    return status;
  }

  Tensor Weights() const {
    std::vector<Tensor> all;
    for (const Variable& parameter : nn::Parameters(net)) all.push_back(spool::Flatten(parameter));
    return Concat(all);
  }

  nn::RunState State() { return {{"net", net}, {"adam", adam}, {"rng", rng}, {"data", stream}}; }

  Generator rng;
  nn::Sequential net;
  nn::BatchStream<2> stream;
  nn::Adam adam;
};

// The weights after so many steps on one rank, from seed 0.
inline Tensor WeightsOfOneRank(int steps) {
  Lesson alone(0, {});
  EXPECT_TRUE(Succeeds(alone.Train(steps)));
  return alone.Weights();
}

// The weights and the running statistics after some steps on this rank's share of each batch.
inline std::vector<Tensor> TrainWithBatchNorm(const Communicator& ranks, int64_t examples, bool compiled,
                                              bool weighted) {
  const Variable w(Sample({3, 3}, 1));
  const nn::BatchNorm norm(3, {.dtype = DType::kF64, .ranks = ranks});
  nn::Sgd sgd({w, norm.weight, norm.bias}, {.learning_rate = 0.1}, {.ranks = ranks});
  const auto step = [&](const Tensor& x, const Tensor& y) {
    const auto loss = [&] { return Mean(Square(norm(MatMul(w, x)) - y)); };
    return weighted ? sgd.Minimize([&] { return nn::Weighted(loss(), 1000 * x.dim(0)); }).loss : sgd.Minimize(loss);
  };
  const auto fast = Compile(step);
  for (int i = 0; i < 3; ++i) {
    const Tensor x = Shard(Sample({examples, 3, 2}, i) + 100, ranks);
    const Tensor y = Shard(Sample({examples, 3, 2}, 10 + i), ranks);
    EXPECT_TRUE(Succeeds((compiled ? fast(x, y) : step(x, y)).status()));
  }
  return {w, norm.weight, norm.bias, norm.running_mean, norm.running_var, norm.num_batches_tracked};
}

}  // namespace spool
